// DLPack in both directions.
#include "api/dlpack.h"

#include <nanobind/ndarray.h>

#include "core/check.h"
#include "python/module.h"

namespace glueball::python {
namespace {

// An object with `__dlpack__`, which keeps the memory alive.
nb::ndarray<nb::array_api> export_array(const Array& array, intptr_t stream) {
  const auto* loan = new dlpack::Loan(array, stream);
  const nb::capsule owner(loan,
                          [](void* ended) noexcept { delete static_cast<dlpack::Loan*>(ended); });
  const dlpack::Tensor& tensor = loan->tensor();
  const SmallVector<size_t, 6> shape(array.shape().begin(), array.shape().end());
  const nb::dlpack::dtype dtype{tensor.type.code, tensor.type.bits, tensor.type.lanes};
  return {tensor.data, shape.size(), shape.data(),      owner,
          nullptr,     dtype,        tensor.place.type, tensor.place.id};
}

Array import_array(nb::handle source) {
  nb::ndarray<> writable;
  const auto owner = std::make_shared<nb::ndarray<nb::ro>>();
  nb::ndarray<nb::ro>& given = *owner;
  const bool is_writable = nb::try_cast(source, writable, false) && writable.is_valid();
  if (is_writable) {
    given = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, given, false) || !given.is_valid()) {
    fail(ErrorKind::kValue,
         "expected an unused DLPack capsule or an object with __dlpack__, got {}",
         class_name(source));
  }
  const dlpack::Tensor tensor{const_cast<void*>(given.data()),
                              {given.device_type(), given.device_id()},
                              static_cast<int32_t>(given.ndim()),
                              {given.dtype().code, given.dtype().bits, given.dtype().lanes},
                              given.shape_ptr(),
                              given.stride_ptr()};
  return dlpack::borrow(tensor, is_writable, owner);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("export_array", export_array);
  module.def("import_array", import_array, nb::arg().none());
}

}  // namespace glueball::python

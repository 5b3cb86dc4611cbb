// DLPack in both directions.
#include <nanobind/ndarray.h>

#include <algorithm>

#include "core/buffer.h"
#include "core/check.h"
#include "python/module.h"

namespace glueball::python {
namespace {

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::kBool       ? Code::Bool
                    : dtype == DType::kBFloat16 ? Code::Bfloat
                    : is_floating(dtype)        ? Code::Float
                    : is_unsigned(dtype)        ? Code::UInt
                                                : Code::Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(nb::dlpack::dtype described) {
  for (int code = 0; code < kDTypeCount; ++code) {
    if (to_dlpack(static_cast<DType>(code)) == described) return static_cast<DType>(code);
  }
  fail(ErrorKind::kType, "no dtype matches DLPack's type code {} with {} bits and {} lanes",
       described.code, described.bits, described.lanes);
}

// An object with `__dlpack__`, which keeps the memory alive.
nb::ndarray<nb::array_api> export_array(const Array& array) {
  require(array.device().is_host(), "cannot export an array on {}", array.device());
  void* elements = array.expose();
  const nb::capsule owner(Ref<Buffer>(array.buffer()).detach(),
                          [](void* buffer) noexcept { static_cast<Buffer*>(buffer)->release(); });
  const SmallVector<size_t, 6> shape(array.shape().begin(), array.shape().end());
  return {elements,
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          to_dlpack(array.dtype()),
          nb::device::cpu::value};
}

// Shares memory that is row-major and writable, and copies any other.
Array import_array(nb::handle source) {
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> tensor;
  const bool is_writable = nb::try_cast(source, writable, false) && writable.is_valid();
  if (is_writable) {
    tensor = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, tensor, false) || !tensor.is_valid()) {
    fail(ErrorKind::kValue,
         "expected an unused DLPack capsule or an object with __dlpack__, got {}",
         class_name(source));
  }
  require(tensor.device_type() == nb::device::cpu::value,
          "expected host memory, got DLPack's device type {}", tensor.device_type());

  const Layout layout{{tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()},
                      {tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()},
                      from_dlpack(tensor.dtype())};
  if (layout.size() == 0) return Array::empty(layout.shape, layout.dtype);
  auto* first = static_cast<std::byte*>(const_cast<void*>(tensor.data()));
  const auto width = static_cast<int64_t>(size_of(layout.dtype));
  require(reinterpret_cast<uintptr_t>(first) % width == 0, "the elements of {} are not aligned",
          layout);
  if (is_writable && layout.is_row_major()) {
    return Array::wrap(first, layout.shape, layout.dtype, {}, [tensor] {});
  }

  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  const Array span = Array::from_host(first + lowest * width, {highest - lowest + 1}, layout.dtype);
  return span.view(layout, -lowest).copy(Layout::row_major(layout.shape, layout.dtype));
}

}  // namespace

void bind_exchange(nb::module_& module) {
  module.def("export_array", export_array);
  module.def("import_array", import_array, nb::arg().none());
}

}  // namespace glueball::python

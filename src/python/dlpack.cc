// DLPack in both directions.
#include <nanobind/ndarray.h>

#include <algorithm>

#include "core/accelerator.h"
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

// DLPack's numbers for streams are their handles, in which 1 is CUDA's legacy default stream.
constexpr intptr_t kDefaultStream = 1;
constexpr intptr_t kNoStream = -1;

// Memory on a GPU is used again as soon as it is let go, so the work that is pending on it must
// come first. A failure of the device is left for the next call to report.
template <class Order>
void before_letting_go(Device device, const Order& order) noexcept {
  try {
    if (!device.is_host()) order(device.id);
  } catch (const Error&) {
    return;
  }
}

void follow_default_stream(int device_id) {
  accelerator().order_streams(device_id, reinterpret_cast<void*>(kDefaultStream),
                              accelerator().stream(device_id));
}

struct Loan {
  Ref<Buffer> buffer;
  Device device;

  ~Loan() { before_letting_go(device, follow_default_stream); }
};

// An object with `__dlpack__`, which keeps the memory alive. On a GPU, the values are ready for
// work that the consumer then issues on `stream`.
nb::ndarray<nb::array_api> export_array(const Array& array, intptr_t stream) {
  const Device device = array.device();
  void* elements = array.expose();
  if (!device.is_host() && stream != kNoStream) {
    if (stream < kDefaultStream) {
      fail(ErrorKind::kValue, "expected a stream of None, -1 or a positive handle, got {}", stream);
    }
    accelerator().order_streams(device.id, accelerator().stream(device.id),
                                reinterpret_cast<void*>(stream));
  }
  const nb::capsule owner(new Loan{array.buffer(), device},
                          [](void* loan) noexcept { delete static_cast<Loan*>(loan); });
  const SmallVector<size_t, 6> shape(array.shape().begin(), array.shape().end());
  return {elements,
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          to_dlpack(array.dtype()),
          device.is_host() ? nb::device::cpu::value : nb::device::cuda::value,
          device.is_host() ? 0 : device.id};
}

Device device_of(const nb::ndarray<nb::ro>& tensor) {
  const int type = tensor.device_type();
  if (type == nb::device::cuda::value) return {DeviceKind::kGpu, tensor.device_id()};
  require(type == nb::device::cpu::value || type == nb::device::cuda_host::value,
          "expected memory of the host or of an NVIDIA GPU, got DLPack's device type {}", type);
  return {};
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
  const Device device = device_of(tensor);
  // A bare capsule names no stream, so its producer is taken to use the default one.
  if (!device.is_host()) follow_default_stream(device.id);

  const Layout layout{{tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()},
                      {tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()},
                      from_dlpack(tensor.dtype())};
  if (layout.size() == 0) return Array::empty(layout.shape, layout.dtype, device);
  auto* first = static_cast<std::byte*>(const_cast<void*>(tensor.data()));
  const auto width = static_cast<int64_t>(size_of(layout.dtype));
  require(reinterpret_cast<uintptr_t>(first) % width == 0, "the elements of {} are not aligned",
          layout);
  const auto release = [tensor, device] {
    before_letting_go(device, [](int id) { accelerator().finish(id); });
  };
  if (is_writable && layout.is_row_major()) {
    return Array::wrap(first, layout.shape, layout.dtype, device, release);
  }
  const auto [begin, end] = reach_of(layout);
  const Array span =
      Array::wrap(first + begin, {(end - begin) / width}, layout.dtype, device, release);
  return span.view(layout, -begin / width).copy(Layout::row_major(layout.shape, layout.dtype));
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("export_array", export_array);
  module.def("import_array", import_array, nb::arg().none());
}

}  // namespace glueball::python

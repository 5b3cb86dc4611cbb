// The allocator's figures and cache, and arrays that several processes share.
#include "core/check.h"
#include "core/host_allocator.h"
#include "core/idle_memory.h"
#include "core/shared_memory.h"
#include "python/module.h"

namespace glueball::python {
namespace {

nb::object locate_shared(const Array& array) {
  if (array.device().kind != DeviceKind::kCpuShared || array.sparse_form() != nullptr) {
    return nb::none();
  }
  const Buffer& buffer = *array.buffer();
  if (buffer.descriptor() < 0) return nb::none();
  return nb::make_tuple(buffer.descriptor(),
                        static_cast<const std::byte*>(array.data()) - buffer.data());
}

nb::object map_shared(int descriptor, int64_t offset, const Shape& shape, nb::handle dtype,
                      Device device, bool is_numpy) {
  return wrap(map_shared_array(descriptor, offset, shape, to_dtype(dtype), device),
              is_numpy ? Flavor::kNumpy : Flavor::kClassic);
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def("host_bytes_in_use", [] { return host_memory().in_use; });
  module.def("host_bytes_cached", [] { return host_memory().cached; });
  module.def("release_idle_memory", release_idle_memory);
  module.def("locate_shared", locate_shared);
  module.def("map_shared", map_shared);
}

}  // namespace glueball::python

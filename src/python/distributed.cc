// What `mxnet.kvstore` needs to hand arrays to MPI and NCCL.
#include "autograd/tape.h"
#include "core/buffer.h"
#include "core/check.h"
#include "core/core_share.h"
#include "ops/training/gradient_exchange.h"
#include "primitives/views.h"
#include "python/interpreter.h"
#include "python/module.h"

namespace glueball::python {
namespace {

struct RecordingPaused : ModeScope {
  RecordingPaused() : ModeScope(&Modes::recording, false) {}
};

const Array& checked_row_major(const Array& array) {
  require(array.layout().is_row_major(), "only a row-major array has an address");
  return array;
}

ArrayList unpack_bucket_by_list(const Array& bucket, const nb::list& shapes) {
  std::vector<Shape> parts;
  for (const nb::handle shape : shapes) parts.push_back(to_ints(shape));
  return unpack_bucket(bucket, parts);
}

void watch_gradients(GradientWatch* watch, const ArrayList& gradients, nb::handle listener) {
  new (watch) GradientWatch(gradients, [function = share(listener)](size_t position) {
    const nb::gil_scoped_acquire gil;
    call_python(function.get(), position);
  });
}

}  // namespace

void bind_distributed(nb::module_& module) {
  nb::class_<GradientWatch>(module, "GradientWatch").def("__init__", watch_gradients);
  module.def("version_of", [](const Array& array) { return array.buffer()->version(); });

  // Unlike DLPack, these leave the memory free to be shared lazily afterwards.
  module.def("address_to_read", [](const Array& array) {
    return reinterpret_cast<uintptr_t>(checked_row_major(array).data());
  });
  module.def("address_to_write", [](const Array& array) {
    return reinterpret_cast<uintptr_t>(checked_row_major(array).begin_write());
  });

  const nb::call_guard<RecordingPaused> paused;
  module.def(
      "pack_bucket", [](const ArrayList& arrays) { return pack_bucket(arrays); }, paused);
  module.def("unpack_bucket", unpack_bucket_by_list, paused);
  module.def(
      "part_of_bucket",
      [](const Array& bucket, int64_t begin, int64_t end) {
        return slice_axis(bucket, 0, begin, end);
      },
      paused);
  module.def(
      "add_in_order",
      [](const ArrayList& terms, const Array& bucket, int64_t begin) {
        add_in_order(terms, bucket, begin);
      },
      paused);
  module.def("quantize", quantize, paused);
  module.attr("SIGNS_PER_BYTE") = kSignsPerByte;
  module.def("pack_signs", pack_signs, paused);
  module.def("unpack_signs", unpack_signs, paused);

  module.def("use_share_of_cores", use_share_of_cores);
  module.def("threads_in_use", threads_in_use);
}

}  // namespace glueball::python

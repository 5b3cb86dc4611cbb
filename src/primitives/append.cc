#include "primitives/append.h"

#include <bit>

#include "core/buffer.h"
#include "core/launch.h"
#include "primitives/views.h"
#include "trace/trace.h"

namespace glueball {

template <>
struct Rules<spec::Append> {
  static void infer(const spec::Append& append, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(append.output);
  }
};

namespace {

// An array that is at least an eighth of its Buffer stays a view: see `core/borrowing.h`.
constexpr int64_t kLeastExtent = 16;
constexpr int64_t kLeastCapacity = 8 * kLeastExtent;

thread_local const void* appending_tracer = nullptr;

// Rows stay whole, so that kernels read the result as fast as a dense array.
bool is_worth_room(const Array& base, const Array& more, int axis) {
  constexpr int64_t kLeastStepBytes = 256;
  const int64_t extent = base.extent(axis);
  return extent >= kLeastExtent && axis < base.rank() - 1 && more.size() > 0 &&
         more.extent(axis) <= extent / 8 && base.shape().back() > 1 &&
         base.layout().strides.back() == 1 &&
         static_cast<int64_t>(base.layout().bytes()) / extent >= kLeastStepBytes &&
         base.device().kind == DeviceKind::kCpu && more.device() == base.device() &&
         !base.annotations().is_parameter &&
         !(modes().recording && (is_tracked(base) || is_tracked(more)));
}

spec::Append describe(const Array& base, const Array& more, int axis) {
  Shape shape = base.shape();
  const auto total = static_cast<uint64_t>(base.extent(axis) + more.extent(axis));
  shape[axis] = std::max(kLeastCapacity, static_cast<int64_t>(std::bit_ceil(total)));
  const Layout room = Layout::row_major(shape, base.dtype());
  return {{room,
           {{{base.shape(), room.strides, room.dtype}, 0},
            {{more.shape(), room.strides, room.dtype}, base.extent(axis) * room.strides[axis]}}}};
}

bool is_input_to_append_to(const Array& base) {
  Tracer* tracer = Tracer::current();
  if (tracer != appending_tracer || !base.is_abstract()) return false;
  const ValueId value = tracer->value_of(base);
  return tracer->graph().values[value].source == Graph::Source::kInput;
}

}  // namespace

Array try_append(const Array& base, const Array& more, int axis) {
  if (!is_worth_room(base, more, axis)) return {};
  const int64_t total = base.extent(axis) + more.extent(axis);
  if (is_tracing()) {
    if (!is_input_to_append_to(base)) return {};
    return slice_axis(apply_one(describe(base, more, axis), {base, more}), axis, 0, total);
  }

  // A single concatenation gets no more memory than it needs.
  if (base.is_abstract() || more.is_abstract() || base.buffer()->filled_elements() != base.size()) {
    return {};
  }
  const spec::Append append = describe(base, more, axis);
  const Array room = room_for(append, base);
  void* address = const_cast<void*>(room.data());
  Launch(base.device(), spec_number<spec::Append>(), &append, {base, more}, {&append.output, 1})
      .run(&address);
  return slice_axis(room, axis, 0, total);
}

Array room_for(const spec::Append& append, const Array& base) {
  Buffer& buffer = *base.buffer();
  int64_t filled = base.size();
  const int64_t total = filled + append.parts[1].layout.size();
  if (buffer.bytes() == append.output.bytes() && !buffer.is_exposed() &&
      base.layout() == append.parts[0].layout && base.data() == buffer.data() &&
      buffer.filled_elements().compare_exchange_strong(filled, total)) {
    return base.view(append.output);
  }
  Array room = Array::empty(append.output, base.device());
  room.buffer()->filled_elements() = total;
  return room;
}

void note_appending(const Array& joined, const Array& base, const Array& more, int axis) {
  if (!joined.is_abstract() && is_worth_room(base, more, axis)) {
    joined.buffer()->filled_elements() = joined.size();
  }
}

AppendingScope::AppendingScope() : outer_(std::exchange(appending_tracer, Tracer::current())) {}

AppendingScope::~AppendingScope() { appending_tracer = outer_; }

}  // namespace glueball

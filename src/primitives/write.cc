#include "primitives/write.h"

#include "autograd/tape.h"
#include "core/axes.h"
#include "core/buffer.h"
#include "core/check.h"
#include "core/locks.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"

namespace glueball {
namespace {

// Below this, a temporary is cheaper than the checks that writing in place needs.
constexpr int64_t kInPlaceSize = 1 << 10;

// `value` on the target's device, without the leading axes of extent 1 that `shape` lacks.
Array fit(const Array& value, const Shape& shape, const Array& target) {
  const bool is_reachable = value.device().is_host() && target.device().is_host();
  Array result = is_reachable ? value : to_device(value, target.device());
  const int extra = value.rank() - static_cast<int>(shape.size());
  if (extra > 0 && extent_product(value.shape(), 0, extra) == 1) {
    result = squeeze(result, axis_range(0, extra));
  }
  if (result.shape() != shape) broadcast_layout(result.layout(), shape);  // for its check
  return result;
}

// Whether the write has to be seen by a tracer or by the tape.
bool is_observed(const Array& value) {
  return is_tracing() || (modes().recording && is_tracked(value));
}

// `value`, in memory that writing to `target` leaves alone.
Array apart_from(const Array& target, const Array& value) {
  if (!may_overlap(target, value)) return value;
  return value.copy(Layout::dense_like(value.layout(), value.dtype()));
}

}  // namespace

void check_writable(const Array& target) {
  require(!modes().recording || !is_tracked(target),
          "cannot write in place to an array of shape {} that is in a computational graph while "
          "recording; compute a new array instead, or write inside autograd.pause()",
          target.shape());
}

void assign(const Array& target, const Array& value) {
  check_writable(target);
  if (is_tracing() && !target.is_abstract()) throw NeedsValues();
  Array source = fit(value, target.shape(), target);
  if (source.dtype() != target.dtype() || source.shape() != target.shape()) {
    source = broadcast_to(cast(source, target.dtype()), target.shape());
  }

  if (target.is_abstract()) {
    if (!target.layout().is_dense()) throw NeedsValues();  // the write would change its strides
    if (!source.is_abstract() || source.layout() != target.layout()) {
      source = copy_as(source, target.layout());
    }
    target.annotations().traced_value = source.annotations().traced_value;
    target.annotations().is_parameter = false;
  } else {
    target.overwrite_with(source);
  }
  if (modes().recording && is_tracked(source)) {
    record([](Backward& backward) { backward.set(0, backward.gradient()); }, {source}, {target},
           Saves::kNothing);
  }
}

void assign_slice(const Array& target, const Ranges& ranges, const Array& value) {
  check_writable(target);
  const Shape shape = slice_view(target.layout(), ranges).layout.shape;
  const Array fitted = fit(value, shape, target);
  if (is_observed(fitted)) return assign(target, with_slice(target, ranges, fitted));

  const Array source = apart_from(target, fitted);
  Destination destination(target);
  destination.narrow(slice_view(destination.layout, ranges));
  run_into(spec::Copy{}, {&source, 1}, {&destination, 1});
}

void update(const Array& target, ElementOp op, const Array& operand) {
  check_writable(target);
  if (operand.shape() != target.shape() &&
      broadcast_shapes(target.shape(), operand.shape()) != target.shape()) {
    fail(ErrorKind::kValue, "cannot update an array of shape {} in place with one of shape {}",
         target.shape(), operand.shape());
  }
  if (target.size() < kInPlaceSize) return assign(target, map(op, {target, operand}));

  const UninterruptedScope uninterrupted;
  const bool may_run_in_place = is_floating(target.dtype()) && operand.dtype() == target.dtype() &&
                                operand.device() == target.device() && !is_observed(operand) &&
                                !target.buffer()->is_shared();
  if (may_run_in_place) {
    const Array source = apart_from(target, operand);
    const Destination destination(target);
    if (run_into(spec::Map{op}, {target, source}, {&destination, 1})) return;
  }
  assign(target, map(op, {target, operand}));
}

Array on_backward(const Array& x, Arrays states, Arrays values,
                  std::function<void(Arrays states, Arrays values)> action) {
  if (!modes().recording) return x;
  if (!is_tracked(x)) {
    const ModeScope paused(&Modes::recording, false);
    action(states, values);
    return x;
  }
  ArrayList saved;
  for (const Array& value : values) saved.push_back(snapshot(value));
  auto rule = [states = states.to_list(), saved = std::move(saved),
               action = std::move(action)](Backward& backward) {
    if (backward.has_gradient(0)) backward.set(0, backward.gradient());
    const ModeScope paused(&Modes::recording, false);
    action(states, saved);
  };
  return with_effect(Effect::kUpdatesState, {x}, {x}, Saves::kNothing, std::move(rule))[0];
}

}  // namespace glueball

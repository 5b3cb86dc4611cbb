// Writing to existing arrays. Values broadcast to the target and are cast to its dtype.
//
// While recording, writing to a tracked array throws, as in MXNet; an untracked target becomes
// tracked if the value is. While tracing, the target must be an input, and the plan writes it.
#pragma once

#include <functional>

#include "core/specs/elementwise.h"
#include "glueball/array.h"
#include "primitives/views.h"

namespace glueball {

void assign(const Array& target, const Array& value);
// In time proportional to the part written. `value` broadcasts to the shape of the slice.
void assign_slice(const Array& target, const Ranges& ranges, const Array& value);
// target = op(target, operand), without a temporary where that is possible.
void update(const Array& target, ElementOp op, const Array& operand);
// Throws if writing to `target` now would cut the tape.
void check_writable(const Array& target);

// Returns `x`. Each backward pass through the result calls `action` with recording paused, and with
// `states` themselves and snapshots of `values`. The action may `assign` to the states. If `x`
// is recorded but not tracked, no pass will come, so the action runs at once.
Array on_backward(const Array& x, Arrays states, Arrays values,
                  std::function<void(Arrays states, Arrays values)> action);

}  // namespace glueball

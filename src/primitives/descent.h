// Gradient descent with momentum, and Adam. Nothing here is recorded on the tape.
#pragma once

#include "core/specs/descent.h"
#include "glueball/array.h"

namespace glueball {

// One weight's part in a step. All its arrays have one shape and dtype.
struct Descent {
  DescentRule rule = DescentRule::kPlain;
  Array weight;
  Array gradient;
  SmallVector<Array, 2> states;  // as many as the rule has
  double rate = 0;
  double decay = 0;
};

// Updates the weights and states in place: in one kernel, for all that are float32 on one device.
void descend(const DescentSettings& settings, std::span<const Descent> descents);
// Updates the states in place, and returns the new weight.
Array descended(const DescentSettings& settings, const Descent& descent);
// What Adam's rate is multiplied by in step `step`, counted from 1, since its averages start at 0.
double adam_correction(const DescentSettings& settings, int64_t step);

// Throws unless the weight is floating, and the gradient and states have its shape and dtype.
void check_update(const Array& weight, const Array& gradient, Arrays states);
// `x` within [-bound, bound], or as it is if the bound is negative.
Array clip_magnitude(const Array& x, double bound);
// average = keep * average + (1 - keep) * sample, in place. Returns the new values.
Array update_average(const Array& average, const Array& sample, double keep);

}  // namespace glueball

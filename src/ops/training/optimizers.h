// What the updates of one weight share with their forms for many weights.
#pragma once

#include <functional>

#include "primitives/descent.h"

namespace glueball {

// Returns `step(weight, gradient)`. Given a float32 `master` copy of the weight, it updates that
// instead, and returns it in the weight's dtype.
Array with_master(const Array& weight, const Array& gradient, const Array& master,
                  const std::function<Array(const Array&, const Array&)>& step);

// These take the settings and states of Adam.
Array adamw_step(const DescentSettings& settings, const Descent& descent, const Array& rescale,
                 double eta);
Array lamb_direction(const DescentSettings& settings, const Descent& descent, int64_t step,
                     bool corrects_bias);

// Negative bounds are none.
Array lamb_step(const Array& weight, const Array& direction, const Array& weight_norm,
                const Array& direction_norm, double rate, double lower_bound, double upper_bound);

}  // namespace glueball

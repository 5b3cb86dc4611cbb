// The dtypes that operators compute in, when their operands' differ or do not suit them.
#pragma once

#include <functional>
#include <span>

#include "glueball/operator.h"

namespace glueball {

// The dtype of a NumPy-mode operation on two arrays. Unlike in NumPy, an integer never widens a
// float, so that float32 stays float32.
DType promoted(DType a, DType b);
// float32 for what is not a float.
constexpr DType as_floating(DType dtype) { return is_floating(dtype) ? dtype : DType::kFloat32; }
// A float for the intermediate results of a formula: float32 for 16-bit floats, and float64 for
// integers.
constexpr DType working_float(DType dtype) {
  return is_half(dtype) ? DType::kFloat32 : is_floating(dtype) ? dtype : DType::kFloat64;
}

// A rule for `infer_dtypes`: the outputs have `result(dtype)`, where `dtype` is the promotion of
// the inputs from `first_input` on. Those that are unknown follow the rest, or a floating output.
InferenceRule promoting(std::function<DType(DType, const Attributes&)> result,
                        size_t first_input = 0);

}  // namespace glueball

#include "core/specs/elementwise.h"

namespace glueball {

std::string to_string(ElementOp op) {
  // clang-format off
  static constexpr const char* kNames[] = {
      "negative", "abs", "sign", "square", "relu", "floor", "ceil", "trunc", "round_half_away",
      "round_half_down", "round_half_even", "bitwise_not", "reciprocal", "sqrt", "rsqrt", "cbrt",
      "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin", "arccos",
      "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "sigmoid", "softplus",
      "erf", "erfinv", "gelu", "gamma", "log_gamma", "digamma", "logical_not", "is_nan", "is_inf",
      "is_finite", "add", "subtract", "multiply", "divide", "mod", "fmod", "power", "maximum",
      "minimum", "hypot", "arctan2", "copysign", "bitwise_and", "bitwise_or", "bitwise_xor", "lcm",
      "leaky_relu", "relu_gradient", "sigmoid_gradient", "tanh_gradient", "gelu_gradient", "equal",
      "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or",
      "logical_xor", "select", "clip", "multiply_add",
  };
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(ElementOp::kMultiplyAdd) + 1);
  return kNames[static_cast<size_t>(op)];
}

}  // namespace glueball

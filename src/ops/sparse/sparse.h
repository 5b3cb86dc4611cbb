#pragma once

#include <string_view>

#include "glueball/operator.h"

namespace glueball {

// The operators that MXNet also registers as "_sparse_NAME", and so lists in `nd.sparse`.
constexpr std::string_view kAlsoNamedSparse =
    "ElementWiseSum, Embedding, FullyConnected, LinearRegressionOutput, LogisticRegressionOutput, "
    "MAERegressionOutput, _contrib_round_ste, _contrib_sign_ste, abs, adam_update, add_n, arccos, "
    "arccosh, arcsin, arcsinh, arctan, arctanh, broadcast_add, broadcast_div, broadcast_minus, "
    "broadcast_mul, broadcast_plus, broadcast_sub, cast_storage, cbrt, ceil, clip, concat, cos, "
    "cosh, degrees, digamma, log_sigmoid, mish, "
    "dot, elemwise_add, elemwise_div, elemwise_mul, elemwise_sub, exp, expm1, fix, "
    "floor, ftrl_update, gamma, gammaln, log, log10, log1p, log2, make_loss, mean, negative, norm, "
    "radians, relu, rint, round, rsqrt, sgd_mom_update, sgd_update, sigmoid, sign, sin, sinh, "
    "slice, sqrt, square, stop_gradient, sum, tan, tanh, trunc, where, zeros_like";

// Runs an operator that has a sparse input. Those without a sparse method run on dense values.
ArrayList call_on_sparse(const Operator& op, Arguments arguments, const Array& out);

}  // namespace glueball

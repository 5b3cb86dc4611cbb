#include "core/element_types.h"
#include "core/scalar/functions.h"
#include "cpu/loops.h"

namespace glueball::cpu {
namespace {

using enum ElementOp;

template <class In, class Out, class Function>
void run_loop(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  constexpr int kOperands = std::is_invocable_v<Function, In>       ? 1
                            : std::is_invocable_v<Function, In, In> ? 2
                                                                    : 3;
  const In* sources[kOperands];
  int64_t masks[kOperands];
#pragma GCC unroll 3
  for (int k = 0; k < kOperands; ++k) {
    sources[k] = static_cast<const In*>(inputs[k]);
    masks[k] = (flags >> k & 1) != 0 ? 0 : -1;
  }
  Out* results = static_cast<Out*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const In first = sources[0][i & masks[0]];
    if constexpr (kOperands == 1) {
      results[i] = static_cast<Out>(Function()(first));
    } else if constexpr (kOperands == 2) {
      results[i] = static_cast<Out>(Function()(first, sources[1][i & masks[1]]));
    } else {
      results[i] =
          static_cast<Out>(Function()(first, sources[1][i & masks[1]], sources[2][i & masks[2]]));
    }
  }
}

template <auto kFunction>
struct Calling {
  template <class... Operands>
  auto operator()(Operands... operands) const -> decltype(kFunction(operands...)) {
    return kFunction(operands...);
  }
};

template <class T, auto kFunction>
constexpr Loop kLoop = run_loop<T, T, Calling<kFunction>>;

// What reals and integers both have. Signed integers share the loops of unsigned ones, as
// `Wrapping`.
template <class T, class Wrapping>
Loop common_loop(ElementOp op) {
  switch (op) {
    case kNegative:
      return kLoop<Wrapping, scalar::negative<Wrapping>>;
    case kSquare:
      return kLoop<Wrapping, scalar::square<Wrapping>>;
    case kAdd:
      return kLoop<Wrapping, scalar::add<Wrapping>>;
    case kSubtract:
      return kLoop<Wrapping, scalar::subtract<Wrapping>>;
    case kMultiply:
      return kLoop<Wrapping, scalar::multiply<Wrapping>>;
    case kMultiplyAdd:
      return kLoop<Wrapping, scalar::multiply_add<Wrapping>>;
    case kAbs:
      return kLoop<T, scalar::abs<T>>;
    case kSign:
      return kLoop<T, scalar::sign<T>>;
    case kRelu:
      return kLoop<T, scalar::relu<T>>;
    case kReluGradient:
      return kLoop<T, scalar::relu_gradient<T>>;
    case kDivide:
      return kLoop<T, scalar::divide<T>>;
    case kMod:
      return kLoop<T, scalar::mod<T>>;
    case kFmod:
      return kLoop<T, scalar::fmod<T>>;
    case kPower:
      return kLoop<T, scalar::power<T>>;
    case kMaximum:
      return kLoop<T, scalar::maximum<T>>;
    case kMinimum:
      return kLoop<T, scalar::minimum<T>>;
    case kEqual:
      return kLoop<T, scalar::equal<T>>;
    case kNotEqual:
      return kLoop<T, scalar::not_equal<T>>;
    case kLess:
      return kLoop<T, scalar::less<T>>;
    case kLessEqual:
      return kLoop<T, scalar::less_equal<T>>;
    case kGreater:
      return kLoop<T, scalar::greater<T>>;
    case kGreaterEqual:
      return kLoop<T, scalar::greater_equal<T>>;
    case kLogicalNot:
      return kLoop<T, scalar::logical_not<T>>;
    case kLogicalAnd:
      return kLoop<T, scalar::logical_and<T>>;
    case kLogicalOr:
      return kLoop<T, scalar::logical_or<T>>;
    case kLogicalXor:
      return kLoop<T, scalar::logical_xor<T>>;
    case kIsNan:
      return kLoop<T, scalar::is_nan<T>>;
    case kIsInf:
      return kLoop<T, scalar::is_inf<T>>;
    case kIsFinite:
      return kLoop<T, scalar::is_finite<T>>;
    case kSelect:
      return kLoop<T, scalar::select<T>>;
    case kClip:
      return kLoop<T, scalar::clip<T>>;
    default:
      return nullptr;
  }
}

template <class T>
Loop integer_loop(ElementOp op) {
  using U = uint64_t;
  if (op >= kFloor && op <= kRoundHalfEven) return scalar_cast_loop(DType::kInt64, DType::kInt64);
  switch (op) {
    case kLcm:
      return kLoop<T, scalar::lcm<T>>;
    case kBitwiseNot:
      return kLoop<U, scalar::bitwise_not<U>>;
    case kBitwiseAnd:
      return kLoop<U, scalar::bitwise_and<U>>;
    case kBitwiseOr:
      return kLoop<U, scalar::bitwise_or<U>>;
    case kBitwiseXor:
      return kLoop<U, scalar::bitwise_xor<U>>;
    default:
      return common_loop<T, U>(op);
  }
}

Loop real_loop(ElementOp op) {
  using T = double;
  switch (op) {
    case kFloor:
      return kLoop<T, scalar::floor<T>>;
    case kCeil:
      return kLoop<T, scalar::ceil<T>>;
    case kTrunc:
      return kLoop<T, scalar::trunc<T>>;
    case kRoundHalfAway:
      return kLoop<T, scalar::round_half_away<T>>;
    case kRoundHalfDown:
      return kLoop<T, scalar::round_half_down<T>>;
    case kRoundHalfEven:
      return kLoop<T, scalar::round_half_even<T>>;
    case kReciprocal:
      return kLoop<T, scalar::reciprocal<T>>;
    case kSqrt:
      return kLoop<T, scalar::sqrt<T>>;
    case kRsqrt:
      return kLoop<T, scalar::rsqrt<T>>;
    case kCbrt:
      return kLoop<T, scalar::cbrt<T>>;
    case kExp:
      return kLoop<T, scalar::exp<T>>;
    case kExpm1:
      return kLoop<T, scalar::expm1<T>>;
    case kLog:
      return kLoop<T, scalar::log<T>>;
    case kLog2:
      return kLoop<T, scalar::log2<T>>;
    case kLog10:
      return kLoop<T, scalar::log10<T>>;
    case kLog1p:
      return kLoop<T, scalar::log1p<T>>;
    case kSin:
      return kLoop<T, scalar::sin<T>>;
    case kCos:
      return kLoop<T, scalar::cos<T>>;
    case kTan:
      return kLoop<T, scalar::tan<T>>;
    case kArcsin:
      return kLoop<T, scalar::arcsin<T>>;
    case kArccos:
      return kLoop<T, scalar::arccos<T>>;
    case kArctan:
      return kLoop<T, scalar::arctan<T>>;
    case kSinh:
      return kLoop<T, scalar::sinh<T>>;
    case kCosh:
      return kLoop<T, scalar::cosh<T>>;
    case kTanh:
      return kLoop<T, scalar::tanh<T>>;
    case kArcsinh:
      return kLoop<T, scalar::arcsinh<T>>;
    case kArccosh:
      return kLoop<T, scalar::arccosh<T>>;
    case kArctanh:
      return kLoop<T, scalar::arctanh<T>>;
    case kSigmoid:
      return kLoop<T, scalar::sigmoid<T>>;
    case kSoftplus:
      return kLoop<T, scalar::softplus<T>>;
    case kErf:
      return kLoop<T, scalar::erf<T>>;
    case kErfinv:
      return kLoop<T, scalar::erfinv>;
    case kGelu:
      return kLoop<T, scalar::gelu<T>>;
    case kGamma:
      return kLoop<T, scalar::gamma<T>>;
    case kLogGamma:
      return kLoop<T, scalar::log_gamma>;
    case kDigamma:
      return kLoop<T, scalar::digamma>;
    case kHypot:
      return kLoop<T, scalar::hypot<T>>;
    case kArctan2:
      return kLoop<T, scalar::arctan2<T>>;
    case kCopysign:
      return kLoop<T, scalar::copysign<T>>;
    case kLeakyRelu:
      return kLoop<T, scalar::leaky_relu<T>>;
    case kSigmoidGradient:
      return kLoop<T, scalar::sigmoid_gradient<T>>;
    case kTanhGradient:
      return kLoop<T, scalar::tanh_gradient<T>>;
    case kGeluGradient:
      return kLoop<T, scalar::gelu_gradient<T>>;
    default:
      return common_loop<T, T>(op);
  }
}

template <class From, class To>
constexpr Loop kCastLoop = run_loop<From, To, Calling<convert<To, From>>>;

template <class Wide>
Loop narrowing_loop(DType to) {
  return visit_dtype(to, []<class To>() { return kCastLoop<Wide, To>; });
}

}  // namespace

Loop scalar_loop(ElementOp op, DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return real_loop(op);
    case DType::kInt64:
      return integer_loop<int64_t>(op);
    case DType::kUInt64:
      return integer_loop<uint64_t>(op);
    default:
      return nullptr;
  }
}

Loop scalar_cast_loop(DType from, DType to) {
  if (from == DType::kFloat64) return narrowing_loop<double>(to);
  if (from == DType::kInt64) return narrowing_loop<int64_t>(to);
  if (from == DType::kUInt64) return narrowing_loop<uint64_t>(to);
  if (to != widest_of_kind(from)) return nullptr;
  return visit_dtype(from, []<class From>() {
    return kCastLoop<From, std::conditional_t<std::is_integral_v<From>, int64_t, double>>;
  });
}

}  // namespace glueball::cpu

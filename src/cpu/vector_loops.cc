#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/element_types.h"
#include "cpu/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector_loops.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops-inl.h"
#include "cpu/simd_math-inl.h"
#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

// Without vectors the scalar loops do as well, and the tests then compare the two.
Loop choose_loop(ElementOp /*op*/, DType /*dtype*/) { return nullptr; }
Loop choose_cast_loop(DType /*from*/, DType /*to*/) { return nullptr; }

#else

namespace {

using enum ElementOp;
using loops::binary;
using loops::ternary;
using loops::unary;

template <class V>
HWY_INLINE V constant(hn::TFromV<V> value) {
  return splat(value);
}
template <class V, class Mask>
HWY_INLINE V one_if(Mask mask) {
  return hn::IfThenElseZero(mask, constant<V>(1));
}
template <class V, class Mask>
HWY_INLINE V one_unless(Mask mask) {
  return hn::IfThenZeroElse(mask, constant<V>(1));
}
template <class V>
HWY_INLINE auto is_zero(V x) {
  return x == constant<V>(0);
}
template <class V>
HWY_INLINE auto is_positive(V x) {
  return x > constant<V>(0);
}

// What float32, float64, int32 and int64 all have.
template <class T>
Loop number_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kAdd:
      return binary<T>([](V a, V b) HWY_ATTR { return a + b; });
    case kSubtract:
      return binary<T>([](V a, V b) HWY_ATTR { return a - b; });
    case kMultiply:
      if constexpr (std::is_same_v<T, int64_t>) {
        return nullptr;
      } else {
        return binary<T>([](V a, V b) HWY_ATTR { return a * b; });
      }
    case kEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if<V>(a == b); });
    case kNotEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_unless<V>(a == b); });
    case kLess:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if<V>(a < b); });
    case kGreater:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if<V>(a > b); });
    case kSelect:
      return ternary<T>([](V condition, V a, V b)
                            HWY_ATTR { return hn::IfThenElse(is_zero(condition), b, a); });
    default:
      return nullptr;
  }
}

template <class T>
Loop bitwise_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kBitwiseNot:
      return unary<T>([](V x) HWY_ATTR { return hn::Not(x); });
    case kBitwiseAnd:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::And(a, b); });
    case kBitwiseOr:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::Or(a, b); });
    case kBitwiseXor:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::Xor(a, b); });
    default:
      return nullptr;
  }
}

Loop bool_loop(ElementOp op) {
  using T = uint8_t;
  switch (op) {
    case kBitwiseNot:
    case kLogicalNot:
      return unary<T>([](Vec<T> x) HWY_ATTR { return one_if<Vec<T>>(is_zero(x)); });
    case kLogicalAnd:
      return bitwise_loop<T>(kBitwiseAnd);
    case kLogicalOr:
      return bitwise_loop<T>(kBitwiseOr);
    case kLogicalXor:
    case kNotEqual:
      return bitwise_loop<T>(kBitwiseXor);
    default:
      return bitwise_loop<T>(op);
  }
}

template <class T>
Loop integer_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kMaximum:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::Max(a, b); });
    case kMinimum:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::Min(a, b); });
    case kClip:
      return ternary<T>([](V x, V low, V high) HWY_ATTR { return hn::Min(hn::Max(x, low), high); });
    case kLessEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_unless<V>(a > b); });
    case kGreaterEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_unless<V>(a < b); });
    default:
      const Loop loop = bitwise_loop<T>(op);
      return loop != nullptr ? loop : number_loop<T>(op);
  }
}

template <class T>
Loop real_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kNegative:
      return unary<T>([](V x) HWY_ATTR { return hn::Neg(x); });
    case kAbs:
      return unary<T>([](V x) HWY_ATTR { return hn::Abs(x); });
    case kSign:
      return unary<T>([](V x) HWY_ATTR {
        return hn::IfThenElseZero(is_positive(hn::Abs(x)), hn::CopySign(constant<V>(1), x));
      });
    case kSquare:
      return unary<T>([](V x) HWY_ATTR { return x * x; });
    case kRelu:
      return unary<T>([](V x) HWY_ATTR { return at_least(x, constant<V>(0)); });
    case kFloor:
      return unary<T>([](V x) HWY_ATTR { return hn::Floor(x); });
    case kReciprocal:
      return unary<T>([](V x) HWY_ATTR { return constant<V>(1) / x; });
    case kSqrt:
      return unary<T>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case kRsqrt:
      return unary<T>([](V x) HWY_ATTR { return constant<V>(1) / hn::Sqrt(x); });
    case kDivide:
      return binary<T>([](V a, V b) HWY_ATTR { return a / b; });
    case kMaximum:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); });
    case kMinimum:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); });
    case kReluGradient:
      return binary<T>([](V g, V y) HWY_ATTR {
        return hn::IfThenElse(is_positive(y), g, at_least(y, constant<V>(0)));
      });
    case kSigmoidGradient:
      return binary<T>([](V g, V y) HWY_ATTR { return g * y * (constant<V>(1) - y); });
    case kTanhGradient:
      return binary<T>([](V g, V y) HWY_ATTR { return g * hn::NegMulAdd(y, y, constant<V>(1)); });
    case kLessEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if<V>(a <= b); });
    case kGreaterEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if<V>(a >= b); });
    case kClip:
      return ternary<T>([](V x, V low, V high) HWY_ATTR { return clamp(x, low, high); });
    case kMultiplyAdd:
      return ternary<T>([](V a, V b, V c) HWY_ATTR { return hn::MulAdd(a, b, c); });
    default:
      return number_loop<T>(op);
  }
}

using V = FloatVec;
using Mask = hn::Mask<Tag<float>>;

HWY_NOINLINE void sine_of_lanes(float* lanes, bool is_cosine) {
  for (int64_t i = 0; i < kLanes; ++i) {
    lanes[i] = is_cosine ? std::cos(lanes[i]) : std::sin(lanes[i]);
  }
}

// x = r + quadrant * pi / 2, with |r| <= pi / 4. That is exact enough only with fused multiply-adds
// and a moderate x; the C library takes the rest.
template <bool kIsCosine>
HWY_INLINE V sine(V x) {
  using simd::detail::kRounder;
  using simd::detail::polynomial;
  const V shifted = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), splat(kRounder));
  const V n = shifted - splat(kRounder);
  V r = hn::NegMulAdd(n, splat(0x1.921fb6p0f), x);
  r = hn::MulAdd(n, splat(0x1.777a5cp-25f), r);
  r = hn::MulAdd(n, splat(0x1.ee59dap-50f), r);
  const V t = r * r;
  const V odd = hn::MulAdd(r * t, polynomial(t, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880), r);
  const V even = polynomial(t, 1.f, -1.f / 2, 1.f / 24, -1.f / 720, 1.f / 40320, -1.f / 3628800);
  const auto quadrant = hn::BitCast(Tag<uint32_t>(), shifted) + splat(uint32_t{kIsCosine});
  const Mask is_even = hn::RebindMask(Tag<float>(), hn::TestBit(quadrant, splat(uint32_t{1})));
  const V sign = hn::And(hn::BitCast(Tag<float>(), hn::ShiftLeft<30>(quadrant)), splat(-0.0f));
  const V near = hn::Xor(hn::IfThenElse(is_even, even, odd), sign);

  const Mask is_far = hn::Abs(x) > splat(HWY_NATIVE_FMA ? 1e5f : 0.0f);
  if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_far))) return near;
  float lanes[kLanes];
  store(x, lanes);
  sine_of_lanes(lanes, kIsCosine);
  return hn::IfThenElse(is_far, load(lanes), near);
}

Loop float32_loop(ElementOp op) {
  using T = float;
  switch (op) {
    case kCeil:
      return unary<T>([](V x) HWY_ATTR { return hn::Ceil(x); });
    case kTrunc:
      return unary<T>([](V x) HWY_ATTR { return hn::Trunc(x); });
    case kRoundHalfEven:
      return unary<T>([](V x) HWY_ATTR { return hn::Round(x); });
    case kRoundHalfAway:
      return unary<T>([](V x) HWY_ATTR {
        const V whole = hn::Trunc(x);
        return whole + hn::CopySign(one_if<V>(hn::Abs(x - whole) >= splat(0.5f)), x);
      });
    case kExp:
      return unary<T>([](V x) HWY_ATTR { return simd::exp(x); });
    case kExpm1:
      return unary<T>([](V x) HWY_ATTR { return simd::expm1(x); });
    case kLog:
      return unary<T>([](V x) HWY_ATTR { return simd::log(x); });
    case kLog1p:
      return unary<T>([](V x) HWY_ATTR { return simd::log1p(x); });
    case kSin:
      return unary<T>([](V x) HWY_ATTR { return sine<false>(x); });
    case kCos:
      return unary<T>([](V x) HWY_ATTR { return sine<true>(x); });
    case kTanh:
      return unary<T>([](V x) HWY_ATTR { return simd::tanh(x); });
    case kSigmoid:
      return unary<T>([](V x) HWY_ATTR { return simd::sigmoid(x); });
    case kSoftplus:
      return unary<T>([](V x) HWY_ATTR { return simd::softplus(x); });
    case kErf:
      return unary<T>([](V x) HWY_ATTR { return simd::erf(x); });
    case kGelu:
      return unary<T>([](V x) HWY_ATTR { return simd::gelu(x); });
    case kLogicalNot:
      return unary<T>([](V x) HWY_ATTR { return one_if<V>(is_zero(x)); });
    case kIsNan:
      return unary<T>([](V x) HWY_ATTR { return one_if<V>(hn::IsNaN(x)); });
    case kIsFinite:
      return unary<T>([](V x) HWY_ATTR { return one_if<V>(hn::IsFinite(x)); });
    case kLeakyRelu:
      return binary<T>([](V x, V slope)
                           HWY_ATTR { return hn::IfThenElse(is_positive(x), x, x * slope); });
    case kGeluGradient:
      return binary<T>([](V g, V x) HWY_ATTR { return g * simd::gelu_derivative(x); });
    case kLogicalAnd:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return one_unless<V>(hn::Or(is_zero(a), is_zero(b))); });
    case kLogicalOr:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return one_unless<V>(hn::And(is_zero(a), is_zero(b))); });
    case kLogicalXor:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return one_if<V>(hn::Xor(is_zero(a), is_zero(b))); });
    case kIsInf:
      return unary<T>([](V x) HWY_ATTR { return one_if<V>(hn::IsInf(x)); });
    case kCopysign:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::CopySign(a, b); });
    case kRoundHalfDown:
      return unary<T>([](V x) HWY_ATTR {
        return hn::IfThenElse(hn::Round(x) - x == splat(0.5f), hn::Floor(x), hn::Round(x));
      });
    default:
      return real_loop<T>(op);
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2  // elsewhere Highway may not keep infinities

HWY_INLINE V load_halves(const Float16* source) {
  const hn::Rebind<hwy::float16_t, Tag<float>> halves;
  const auto* bits = reinterpret_cast<const hwy::float16_t*>(source);
  return hn::PromoteTo(Tag<float>(), hn::LoadU(halves, bits));
}

HWY_INLINE void store_halves(V values, Float16* target) {
  const hn::Rebind<hwy::float16_t, Tag<float>> halves;
  hn::StoreU(hn::DemoteTo(halves, values), halves, reinterpret_cast<hwy::float16_t*>(target));
}

template <ElementOp kOp, class Real>
HWY_INLINE Real combine(Real a, Real b) {
  return kOp == kAdd ? a + b : kOp == kSubtract ? a - b : kOp == kMultiply ? a * b : a / b;
}

// Arithmetic is too cheap to pay for separate loops that widen and narrow.
template <ElementOp kOp>
void run_on_halves(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  const auto* a = static_cast<const Float16*>(inputs[0]);
  const auto* b = static_cast<const Float16*>(inputs[1]);
  auto* results = static_cast<Float16*>(output);
  const bool repeats_a = (flags & 1) != 0;
  const bool repeats_b = (flags & 2) != 0;
  const float first_a = *a;
  const float first_b = *b;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store_halves(combine<kOp>(repeats_a ? splat(first_a) : load_halves(a + i),
                              repeats_b ? splat(first_b) : load_halves(b + i)),
                 results + i);
  }
  for (; i < count; ++i) {
    results[i] = Float16(combine<kOp, float>(repeats_a ? a[0] : a[i], repeats_b ? b[0] : b[i]));
  }
}

Loop float16_loop(ElementOp op) {
  return op == kAdd        ? run_on_halves<kAdd>
         : op == kSubtract ? run_on_halves<kSubtract>
         : op == kMultiply ? run_on_halves<kMultiply>
         : op == kDivide   ? run_on_halves<kDivide>
                           : nullptr;
}

#else

Loop float16_loop(ElementOp /*op*/) { return nullptr; }

#endif

// Casts take blocks of a fixed size, which compilers vectorise even at -O2.
constexpr int64_t kCastBlock = 64;

// Returns false for a block that needs the care of `convert`.
template <class From, class To>
HWY_INLINE bool cast_block(const From* HWY_RESTRICT source, To* HWY_RESTRICT target) {
  if constexpr (std::is_same_v<From, BFloat16> || std::is_same_v<To, BFloat16>) {
    for (int64_t i = 0; i < kCastBlock; i += kLanes) store_real(load_real(source + i), target + i);
  } else if constexpr (kIsHalf<From> || kIsHalf<To>) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    for (int64_t i = 0; i < kCastBlock; i += kLanes) {
      if constexpr (kIsHalf<From>) {
        store(load_halves(source + i), target + i);
      } else {
        store_halves(load(source + i), target + i);
      }
    }
#else
    return false;
#endif
  } else if constexpr (std::is_same_v<From, bool>) {
    return cast_block(reinterpret_cast<const uint8_t*>(source), target);
  } else if constexpr (std::is_floating_point_v<From> && is_integer(dtype_of<To>())) {
    int32_t outliers = 0;
    for (int64_t i = 0; i < kCastBlock; ++i) outliers += std::abs(source[i]) < 0x1p31f ? 0 : 1;
    if (outliers != 0) return false;
    for (int64_t i = 0; i < kCastBlock; ++i) {
      target[i] = static_cast<To>(static_cast<int32_t>(source[i]));
    }
  } else {
    for (int64_t i = 0; i < kCastBlock; ++i) target[i] = static_cast<To>(source[i]);
  }
  return true;
}

template <class From, class To>
void run_cast(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  const From* source = static_cast<const From*>(inputs[0]);
  To* target = static_cast<To*>(output);
  if ((flags & 1) != 0) return void(std::fill_n(target, count, convert<To>(*source)));
  for (int64_t first = 0; first < count; first += kCastBlock) {
    const int64_t last = std::min(first + kCastBlock, count);
    if (last - first == kCastBlock && cast_block(source + first, target + first)) continue;
    for (int64_t i = first; i < last; ++i) target[i] = convert<To>(source[i]);
  }
}

template <class Common, class Other>
Loop cast_between(bool to_common) {
  return to_common ? run_cast<Other, Common> : run_cast<Common, Other>;
}

}  // namespace

Loop choose_loop(ElementOp op, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return float32_loop(op);
    case DType::kFloat16:
      return float16_loop(op);
#if HWY_HAVE_FLOAT64
    case DType::kFloat64:
      return real_loop<double>(op);
#endif
    case DType::kBool:
      return bool_loop(op);
    case DType::kInt32:
      return integer_loop<int32_t>(op);
    case DType::kInt64:
      return integer_loop<int64_t>(op);
    default:
      return nullptr;
  }
}

Loop choose_cast_loop(DType from, DType to) {
  if (from == DType::kInt32 || to == DType::kInt32) {
    const bool to_int32 = to == DType::kInt32;
    const DType other = to_int32 ? from : to;
    if (other == DType::kBool) return cast_between<int32_t, bool>(to_int32);
    if (other == DType::kUInt8) return cast_between<int32_t, uint8_t>(to_int32);
    if (other == DType::kInt8) return cast_between<int32_t, int8_t>(to_int32);
    if (other == DType::kInt64) return cast_between<int32_t, int64_t>(to_int32);
  }
  const bool to_float32 = to == DType::kFloat32;
  if (!to_float32 && from != DType::kFloat32) return nullptr;
  switch (to_float32 ? from : to) {
    case DType::kFloat64:
      return cast_between<float, double>(to_float32);
    case DType::kFloat16:
      return cast_between<float, Float16>(to_float32);
    case DType::kBFloat16:
      return cast_between<float, BFloat16>(to_float32);
    case DType::kInt32:
      return cast_between<float, int32_t>(to_float32);
    case DType::kInt64:
      return cast_between<float, int64_t>(to_float32);
    case DType::kUInt8:
      return cast_between<float, uint8_t>(to_float32);
    case DType::kBool:
      return cast_between<float, bool>(to_float32);
    default:
      return nullptr;
  }
}

#endif

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(choose_loop);
HWY_EXPORT(choose_cast_loop);

Loop vector_loop(ElementOp op, DType dtype) {
  const Loop loop = HWY_DYNAMIC_DISPATCH(choose_loop)(op, dtype);
  return loop != nullptr ? loop : function_loop(op, dtype);
}

Loop vector_cast_loop(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(choose_cast_loop)(from, to);
}

}  // namespace glueball::cpu
#endif

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/element_types.h"
#include "cpu/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector_loops.cc"
#include <hwy/foreach_target.h>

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

// Loops take two vectors at a time.
template <class T>
constexpr int64_t kPair = 2 * kLanesOf<T>;

// For a tail, which is less than a pair. Out of line, since all loops share them.
template <class T>
HWY_NOINLINE void read_tail(const T* source, T* pair, int64_t count) {
  constexpr int64_t kHalf = kLanesOf<T>;
  store(load(source, std::min(count, kHalf)), pair);
  store(count > kHalf ? load(source + kHalf, count - kHalf) : load(pair), pair + kHalf);
}
template <class T>
HWY_NOINLINE void write_tail(const T* pair, T* target, int64_t count) {
  for_each_vector<T>(
      count, [&](int64_t i, auto part) HWY_ATTR { store(load(pair + i), target + i, part); });
}

// One operand of a loop. A repeated one is read from a pair of its own and never advances, so that
// one loop serves arrays and scalars.
template <class T>
class Source {
 public:
  HWY_INLINE void open(const void* elements, bool is_repeated, T* pair) {
    next_ = static_cast<const T*>(elements);
    step_ = is_repeated ? 0 : kPair<T>;
    if (is_repeated) {
      const Vec<T> value = splat(*next_);
      store(value, pair);
      store(value, pair + kLanesOf<T>);
      next_ = pair;
    }
  }
  HWY_INLINE void move_tail_to(T* pair, int64_t count) {
    if (step_ != 0) read_tail(next_, pair, count);
    next_ = pair;
  }
  HWY_INLINE Vec<T> half(int64_t which) const { return load(next_ + which * kLanesOf<T>); }
  HWY_INLINE void advance() { next_ += step_; }

 private:
  const T* next_ = nullptr;
  int64_t step_ = 0;
};

template <int kOperands, class Function, class T>
HWY_INLINE Vec<T> evaluate(const Source<T>& a, const Source<T>& b, const Source<T>& c,
                           int64_t which) {
  if constexpr (kOperands == 1) {
    return Function()(a.half(which));
  } else if constexpr (kOperands == 2) {
    return Function()(a.half(which), b.half(which));
  } else {
    return Function()(a.half(which), b.half(which), c.half(which));
  }
}

// The tail goes through the same instructions as the rest, which halves the code.
template <class T, int kOperands, class Function>
void run_loop(const void* const* inputs, void* output, int64_t count, unsigned flags) {
  HWY_ALIGN T pairs[kOperands + 1][kPair<T>];
  Source<T> a, b, c;
  a.open(inputs[0], (flags & 1) != 0, pairs[1]);
  if constexpr (kOperands > 1) b.open(inputs[1], (flags & 2) != 0, pairs[2]);
  if constexpr (kOperands > 2) c.open(inputs[2], (flags & 4) != 0, pairs[3]);

  const int64_t rest = count & (kPair<T> - 1);
  T* target = static_cast<T*>(output);
  T* const tail = target + (count - rest);
  bool streams =
      (flags & kStreamsOutput) != 0 && reinterpret_cast<uintptr_t>(target) % sizeof(Vec<T>) == 0;
  T* end = tail;
  for (bool is_tail = false;; is_tail = true, streams = false) {
    for (; target != end; target += kPair<T>, a.advance(), b.advance(), c.advance()) {
      const Vec<T> first = evaluate<kOperands, Function>(a, b, c, 0);
      const Vec<T> second = evaluate<kOperands, Function>(a, b, c, 1);
      if (HWY_UNLIKELY(streams)) {
        hn::Stream(first, Tag<T>(), target);
        hn::Stream(second, Tag<T>(), target + kLanesOf<T>);
      } else {
        store(first, target);
        store(second, target + kLanesOf<T>);
      }
    }
    if (rest == 0) return;
    if (is_tail) return write_tail(pairs[0], tail, rest);
    a.move_tail_to(pairs[1], rest);
    if constexpr (kOperands > 1) b.move_tail_to(pairs[2], rest);
    if constexpr (kOperands > 2) c.move_tail_to(pairs[3], rest);
    target = pairs[0];
    end = target + kPair<T>;
  }
}

template <class T, class Function>
Loop unary(Function /*function*/) {
  return run_loop<T, 1, Function>;
}
template <class T, class Function>
Loop binary(Function /*function*/) {
  return run_loop<T, 2, Function>;
}
template <class T, class Function>
Loop ternary(Function /*function*/) {
  return run_loop<T, 3, Function>;
}

// What is cheap for float32, float64 and int32.
template <class T>
Loop arithmetic_loop(ElementOp op) {
  using V = Vec<T>;
  switch (op) {
    case kAdd:
      return binary<T>([](V a, V b) HWY_ATTR { return a + b; });
    case kSubtract:
      return binary<T>([](V a, V b) HWY_ATTR { return a - b; });
    case kMultiply:
      return binary<T>([](V a, V b) HWY_ATTR { return a * b; });
    default:
      break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    switch (op) {
      case kNegative:
        return unary<T>([](V x) HWY_ATTR { return hn::Neg(x); });
      case kAbs:
        return unary<T>([](V x) HWY_ATTR { return hn::Abs(x); });
      case kSquare:
        return unary<T>([](V x) HWY_ATTR { return x * x; });
      case kSqrt:
        return unary<T>([](V x) HWY_ATTR { return hn::Sqrt(x); });
      case kDivide:
        return binary<T>([](V a, V b) HWY_ATTR { return a / b; });
      case kMultiplyAdd:
        return ternary<T>([](V a, V b, V c) HWY_ATTR { return hn::MulAdd(a, b, c); });
      default:
        break;
    }
  }
  return nullptr;
}

using V = FloatVec;
using Mask = hn::Mask<Tag<float>>;

HWY_INLINE V one_if(Mask mask) { return hn::IfThenElseZero(mask, splat(1.0f)); }
HWY_INLINE V one_unless(Mask mask) { return hn::IfThenZeroElse(mask, splat(1.0f)); }
HWY_INLINE Mask is_zero(V x) { return x == splat(0.0f); }
HWY_INLINE Mask is_positive(V x) { return x > splat(0.0f); }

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
    case kSign:
      return unary<T>([](V x) HWY_ATTR {
        return hn::IfThenElseZero(is_positive(hn::Abs(x)), hn::CopySign(splat(1.0f), x));
      });
    case kRelu:
      return unary<T>([](V x) HWY_ATTR { return at_least(x, splat(0.0f)); });
    case kFloor:
      return unary<T>([](V x) HWY_ATTR { return hn::Floor(x); });
    case kCeil:
      return unary<T>([](V x) HWY_ATTR { return hn::Ceil(x); });
    case kTrunc:
      return unary<T>([](V x) HWY_ATTR { return hn::Trunc(x); });
    case kRoundHalfEven:
      return unary<T>([](V x) HWY_ATTR { return hn::Round(x); });
    case kRoundHalfAway:
      return unary<T>([](V x) HWY_ATTR {
        const V whole = hn::Trunc(x);
        return whole + hn::CopySign(one_if(hn::Abs(x - whole) >= splat(0.5f)), x);
      });
    case kReciprocal:
      return unary<T>([](V x) HWY_ATTR { return splat(1.0f) / x; });
    case kRsqrt:
      return unary<T>([](V x) HWY_ATTR { return splat(1.0f) / hn::Sqrt(x); });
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
      return unary<T>([](V x) HWY_ATTR { return one_if(is_zero(x)); });
    case kIsNan:
      return unary<T>([](V x) HWY_ATTR { return one_if(hn::IsNaN(x)); });
    case kIsFinite:
      return unary<T>([](V x) HWY_ATTR { return one_if(hn::IsFinite(x)); });
    case kMaximum:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); });
    case kMinimum:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); });
    case kLeakyRelu:
      return binary<T>([](V x, V slope)
                           HWY_ATTR { return hn::IfThenElse(is_positive(x), x, x * slope); });
    case kReluGradient:
      return binary<T>([](V g, V y) HWY_ATTR {
        return hn::IfThenElse(is_positive(y), g, at_least(y, splat(0.0f)));
      });
    case kSigmoidGradient:
      return binary<T>([](V g, V y) HWY_ATTR { return g * y * (splat(1.0f) - y); });
    case kTanhGradient:
      return binary<T>([](V g, V y) HWY_ATTR { return g * hn::NegMulAdd(y, y, splat(1.0f)); });
    case kGeluGradient:
      return binary<T>([](V g, V x) HWY_ATTR { return g * simd::gelu_derivative(x); });
    case kEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if(a == b); });
    case kNotEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_unless(a == b); });
    case kLess:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if(a < b); });
    case kLessEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if(a <= b); });
    case kGreater:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if(a > b); });
    case kGreaterEqual:
      return binary<T>([](V a, V b) HWY_ATTR { return one_if(a >= b); });
    case kLogicalAnd:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return one_unless(hn::Or(is_zero(a), is_zero(b))); });
    case kLogicalOr:
      return binary<T>([](V a, V b)
                           HWY_ATTR { return one_unless(hn::And(is_zero(a), is_zero(b))); });
    case kSelect:
      return ternary<T>([](V condition, V a, V b)
                            HWY_ATTR { return hn::IfThenElse(is_zero(condition), b, a); });
    case kClip:
      return ternary<T>([](V x, V low, V high) HWY_ATTR { return clamp(x, low, high); });
    default:
      return arithmetic_loop<T>(op);
  }
}

// Casts take blocks of a fixed size, which compilers vectorise even at -O2.
constexpr int64_t kCastBlock = 64;

// Returns false for a block that needs the care of `convert`.
template <class From, class To>
HWY_INLINE bool cast_block(const From* HWY_RESTRICT source, To* HWY_RESTRICT target) {
  if constexpr (std::is_same_v<From, BFloat16> || std::is_same_v<To, BFloat16>) {
    for (int64_t i = 0; i < kCastBlock; i += kLanes) store_real(load_real(source + i), target + i);
  } else if constexpr (kIsHalf<From> || kIsHalf<To>) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2  // elsewhere Highway may not keep infinities
    const hn::Rebind<hwy::float16_t, Tag<float>> halves;
    for (int64_t i = 0; i < kCastBlock; i += kLanes) {
      if constexpr (kIsHalf<From>) {
        const auto* bits = reinterpret_cast<const hwy::float16_t*>(source + i);
        store(hn::PromoteTo(Tag<float>(), hn::LoadU(halves, bits)), target + i);
      } else {
        auto* bits = reinterpret_cast<hwy::float16_t*>(target + i);
        hn::StoreU(hn::DemoteTo(halves, load(source + i)), halves, bits);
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

template <class T>
Loop float32_cast(bool to_float32) {
  return to_float32 ? run_cast<T, float> : run_cast<float, T>;
}

}  // namespace

Loop choose_loop(ElementOp op, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return float32_loop(op);
#if HWY_HAVE_FLOAT64
    case DType::kFloat64:
      return arithmetic_loop<double>(op);
#endif
    case DType::kInt32:
      return arithmetic_loop<int32_t>(op);
    default:
      return nullptr;
  }
}

Loop choose_cast_loop(DType from, DType to) {
  const bool to_float32 = to == DType::kFloat32;
  if (!to_float32 && from != DType::kFloat32) return nullptr;
  switch (to_float32 ? from : to) {
    case DType::kFloat64:
      return float32_cast<double>(to_float32);
    case DType::kFloat16:
      return float32_cast<Float16>(to_float32);
    case DType::kBFloat16:
      return float32_cast<BFloat16>(to_float32);
    case DType::kInt32:
      return float32_cast<int32_t>(to_float32);
    case DType::kUInt8:
      return float32_cast<uint8_t>(to_float32);
    case DType::kBool:
      return float32_cast<bool>(to_float32);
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

Loop vector_loop(ElementOp op, DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_loop)(op, dtype); }

Loop vector_cast_loop(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(choose_cast_loop)(from, to);
}

}  // namespace glueball::cpu
#endif

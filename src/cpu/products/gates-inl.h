// The activations that multiply a value by a function of itself, compiled once for each target.
#if defined(GLUEBALL_CPU_PRODUCTS_GATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_PRODUCTS_GATES_INL_H
#undef GLUEBALL_CPU_PRODUCTS_GATES_INL_H
#else
#define GLUEBALL_CPU_PRODUCTS_GATES_INL_H
#endif

#include <numbers>

#include "cpu/gemm.h"
#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

// x / (1 + 2^(rate * x)). It takes fewer steps than `simd::sigmoid`, and its relative error
// grows with -x, to 1e-5 where the result vanishes.
HWY_INLINE FloatVec swish(FloatVec x, FloatVec rate) {
  // A minimax fit of 2^f, for |f| <= 1 / 2.
  const auto power_of = [](FloatVec f) HWY_ATTR {
    return simd::detail::polynomial(f, 1.0f, 0.693147f, 0.24022242f, 0.05550734f, 0.009671513f,
                                    0.0013264717f);
  };
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // These two instructions need no bounds.
  const FloatVec exponent = x * rate;
  const FloatVec f{_mm512_reduce_ps(exponent.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return x / (FloatVec{_mm512_scalef_ps(power_of(f).raw, (exponent - f).raw)} + splat(1.0f));
#else
  // Adding this leaves the nearest integer in the low bits, as a float's exponent would hold it.
  const FloatVec rounder = splat(0x1.8p23f + 127);
  const FloatVec exponent = hn::Min(hn::Max(x * rate, splat(-126.0f)), splat(128.0f));
  const FloatVec rounded = exponent + rounder;
  const FloatVec power =
      hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Tag<uint32_t>(), rounded)));
  return x / hn::MulAdd(power_of(exponent - (rounded - rounder)), power, splat(1.0f));
#endif
}

// Calls `use(function)` with the epilogue's activation, which must be a gate.
template <class Use>
HWY_INLINE void with_gate(const FloatEpilogue& epilogue, const Use& use) {
  if (epilogue.activation == FloatEpilogue::Activation::kSwish) {
    const FloatVec rate = splat(-std::numbers::log2e_v<float> * epilogue.slope);
    use([&](FloatVec x) HWY_ATTR { return swish(x, rate); });
  } else if (epilogue.activation == FloatEpilogue::Activation::kHardSwish) {
    const FloatVec slope = splat(epilogue.slope);
    const FloatVec intercept = splat(epilogue.intercept);
    use([&](FloatVec x) HWY_ATTR {
      return x * clamp(hn::MulAdd(x, slope, intercept), splat(0.0f), splat(1.0f));
    });
  } else {
    use([](FloatVec x) HWY_ATTR { return simd::gelu(x); });
  }
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// A plain `Finish` of bfloat16 from registers, for processors with AVX-512 BF16. Its conversion
// flushes denormals, as products do anyway, so it gives the same bits as `finish.cc`.
#if defined(GLUEBALL_CPU_PRODUCTS_NARROW_BFLOAT16_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_PRODUCTS_NARROW_BFLOAT16_FINISH_INL_H
#undef GLUEBALL_CPU_PRODUCTS_NARROW_BFLOAT16_FINISH_INL_H
#else
#define GLUEBALL_CPU_PRODUCTS_NARROW_BFLOAT16_FINISH_INL_H
#endif

#include "cpu/products/narrow/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

#if GLUEBALL_AVX512

// One vector and then the other. As assembly, it needs no target of its own.
HWY_INLINE Vec<uint16_t> convert_two(FloatVec first, FloatVec second) {
  __m512i halves;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first.raw), "v"(second.raw));
  return {halves};
}

// For columns that fill at most `kVectors` vectors.
template <int kVectors>
class BFloat16Finish {
 public:
  HWY_INLINE BFloat16Finish(const Finish& finish, int64_t channel, int64_t columns)
      : scale_(finish.scale + channel),
        bias_(finish.bias + channel),
        residual_(static_cast<const BFloat16*>(finish.residual)),
        output_(static_cast<BFloat16*>(finish.output)),
        low_(finish.low),
        high_(finish.high),
        mask_(_bzhi_u64(~uint64_t{0}, columns)) {}

  // `target` and `stride` count elements of the output.
  template <int kRows>
  HWY_INLINE void write(const InRegisters::Words (&sums)[kRows][kVectors], int64_t target,
                        int64_t stride) const {
    FloatVec values[kRows][kVectors];
    GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
      const FloatVec scale = load(scale_ + j * kLanes);
      const FloatVec bias = load(bias_ + j * kLanes);
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
        values[i][j] = hn::MulAdd(FloatVec{__m512(sums[i][j])}, scale, bias);
      }
    }
    if (residual_ != nullptr) {
      const BFloat16* residual = residual_ + target;
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i, residual += stride) {
        GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) values[i][j] += read(residual, j);
      }
    }
    const FloatVec low = splat(low_);
    const FloatVec high = splat(high_);
    BFloat16* output = output_ + target;
    GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i, output += stride) {
      GLUEBALL_UNROLL for (int j = 0; j < kVectors; j += 2) {
        const __m512i halves =
            convert_two(clamp(values[i][j], low, high),
                        clamp(values[i][std::min(j + 1, kVectors - 1)], low, high))
                .raw;
        if (j + 1 == kVectors) {
          _mm256_mask_storeu_epi16(output + j * kLanes, mask_ >> j * kLanes,
                                   _mm512_castsi512_si256(halves));
        } else {
          _mm512_mask_storeu_epi16(output + j * kLanes, mask_ >> j * kLanes, halves);
        }
      }
    }
  }

 private:
  HWY_INLINE FloatVec read(const BFloat16* row, int vector) const {
    const __m256i halves =
        _mm256_maskz_loadu_epi16(mask_ >> vector * kLanes, row + vector * kLanes);
    return lower_half(WordVec{_mm512_cvtepu16_epi32(halves)});
  }

  const float* scale_;
  const float* bias_;
  const BFloat16* residual_;
  BFloat16* output_;
  float low_;
  float high_;
  uint64_t mask_;  // a bit for each column
};

// The same for sums that are in memory.
inline void finish_bfloat16(const Finish& given, const Sums& given_sums) {
  const Sums sums = given_sums;  // so that stores cannot alias it
  for (int64_t column = 0; column < sums.columns; column += 2 * kLanes) {
    const BFloat16Finish<2> finish(given, sums.channel + column,
                                   std::min(2 * kLanes, sums.columns - column));
    const uint32_t* row = sums.bits + column;
    for (int64_t i = 0; i < sums.rows; ++i, row += sums.stride) {
      const InRegisters::Words pair[1][2] = {
          {InRegisters::read(row), InRegisters::read(row + kLanes)}};
      finish.write(pair, sums.target + i * sums.target_stride + column, 0);
    }
  }
}

template <class Dot, int kVectors>
using FinishOf = std::conditional_t<std::is_same_v<typename Dot::Left, BFloat16>,
                                    BFloat16Finish<kVectors>, PlainFinish<kVectors>>;

#elif GLUEBALL_AVX

template <class Dot, int kVectors>
using FinishOf = PlainFinish<kVectors>;

#endif

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

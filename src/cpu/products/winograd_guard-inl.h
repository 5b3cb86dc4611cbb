// Finds the doubtful results of Winograd's algorithm: see `winograd_transforms.h`. Each test has a
// few vector steps that ordinary data passes, and a closer look for the rest.
#if defined(GLUEBALL_CPU_PRODUCTS_WINOGRAD_GUARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_PRODUCTS_WINOGRAD_GUARD_INL_H
#undef GLUEBALL_CPU_PRODUCTS_WINOGRAD_GUARD_INL_H
#else
#define GLUEBALL_CPU_PRODUCTS_WINOGRAD_GUARD_INL_H
#endif

#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/products/vectors-inl.h"
#include "cpu/products/winograd_transforms.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

// The larger or smaller of `magnitude` and |x|. Either may drop a NaN.
template <bool kIsLarger>
HWY_INLINE FloatVec extreme_magnitude(FloatVec magnitude, FloatVec x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return FloatVec{_mm512_range_ps(magnitude.raw, x.raw, kIsLarger ? 0b1011 : 0b1010)};
#else
  return kIsLarger ? hn::Max(magnitude, hn::Abs(x)) : hn::Min(magnitude, hn::Abs(x));
#endif
}
HWY_INLINE FloatVec larger(FloatVec magnitude, FloatVec x) {
  return extreme_magnitude<true>(magnitude, x);
}
HWY_INLINE FloatVec smaller(FloatVec magnitude, FloatVec x) {
  return extreme_magnitude<false>(magnitude, x);
}

// A bit for each lane.
HWY_INLINE uint64_t bits_of(hn::Mask<Tag<float>> mask) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Tag<float>(), mask, bytes);
  return kLanes <= 8 ? bytes[0] : bytes[0] | static_cast<uint64_t>(bytes[1]) << 8;
}

// How much the results rely on each point along one axis: `light`, or `ratio` times that.
struct Reliance {
  unsigned heavy_points = 0;
  float light = 1;
  float ratio = 1;
};

// The most that any one point adds to a result.
template <int kSide, const Reliance& kReliance>
class PointPeak {
 public:
  HWY_INLINE PointPeak() : peaks_{zeros(), zeros(), zeros()} {}

  HWY_INLINE FloatVec see(int point, FloatVec values) {
    const unsigned heavy = kReliance.heavy_points;
    FloatVec& peak = peaks_[(heavy >> point / kSide & 1) + (heavy >> point % kSide & 1)];
    peak = larger(peak, values);
    return values;
  }
  HWY_INLINE FloatVec value() const {
    if constexpr (kReliance.heavy_points == 0) return peaks_[0];
    const FloatVec ratio = splat(kReliance.ratio);
    return hn::Max(peaks_[0], hn::Max(peaks_[1], peaks_[2] * ratio) * ratio) *
           splat(kReliance.light * kReliance.light);
  }

 private:
  FloatVec peaks_[3];  // by how many axes they are heavy on
};

// The error of a result, as a share of the peak. Equal terms all round the same way, so it grows in
// step with the additions, and not with their root.
HWY_INLINE float error_share(int64_t additions) {
  return 0x1p-24f * static_cast<float>(16 + additions);
}

// The error of a square of results, or NaN if a point is not finite, as a corner then shows.
template <int kSide>
HWY_INLINE FloatVec error_bound(const FloatVec* results, FloatVec peak, float share) {
  const FloatVec corners = (results[0] + results[kSide - 1]) +
                           (results[kSide * (kSide - 1)] + results[kSide * kSide - 1]);
  return hn::MulAdd(corners, zeros(), peak * splat(share));
}

// Collects the doubts about one tile, a vector of channels at a time.
//
// By chance, about one result in fifty is *faint* beside the peak. An outlier makes faint ones
// together: a pixel that cannot see it is faint in most channels, and a channel that can is faint
// in a whole row or column of the tile, and so on every wrapped diagonal.
template <int kTile, class FindBlanks>
class TileJudge {
 public:
  // `find_blanks()` gives a bit for each pixel whose window holds only zeros.
  HWY_INLINE TileJudge(int64_t additions, const int64_t* offsets, const FindBlanks& find_blanks)
      : offsets_(offsets), share_(error_share(additions)), find_blanks_(find_blanks) {}

  // A bit for each pixel that is doubtful in any of these channels. It may set sums to zero.
  template <class Part>
  HWY_INLINE unsigned doubtful_pixels(FloatVec* sums, FloatVec peak, int64_t channel, Part part) {
    const FloatVec bound = first_lanes(error_bound<kTile>(sums, peak, share_), part, zeros());
    peak = first_lanes(peak, part, zeros());
    const Survey found = survey(peak, [&](int i, FloatVec least) HWY_ATTR {
      return offsets_[i] < 0 ? least : smaller(least, first_lanes(sums[i], part, zeros()));
    });
    if (HWY_LIKELY(is_sound(found, peak, bound))) return 0;
    return look_closer(sums, peak, bound, found, channel);
  }

  // Pixel i has its sums at `first + i * stride`. Returns the end of the list.
  HWY_INLINE Doubt* list_doubts(int64_t first, int64_t stride, Doubt* doubts) const {
    for (unsigned rest = pixels_; rest != 0; rest &= rest - 1) {
      const int i = std::countr_zero(rest);
      *doubts++ = {offsets_[i], first + i * stride, channels_[i], errors_[i]};
    }
    return doubts;
  }

 private:
  static constexpr int kPixels = kTile * kTile;
  static constexpr float kFaint = 1.0f / 512;

  struct Survey {
    FloatVec least;
    hn::Mask<Tag<float>> is_outshone;  // faint on every diagonal
  };

  // `lower(pixel, least)` takes one more pixel into a running minimum of magnitudes.
  template <class Lower>
  static HWY_INLINE Survey survey(FloatVec peak, const Lower& lower) {
    FloatVec least = peak;
    FloatVec brightest = zeros();
    GLUEBALL_UNROLL for (int diagonal = 0; diagonal < kTile; ++diagonal) {
      FloatVec own = peak;
      GLUEBALL_UNROLL for (int row = 0; row < kTile; ++row) {
        own = lower(row * kTile + (row + diagonal) % kTile, own);
      }
      least = diagonal == 0 ? own : hn::Min(least, own);
      brightest = diagonal == 0 ? own : hn::Max(brightest, own);
    }
    return {least, brightest < peak * splat(kFaint / 2)};
  }

  static HWY_INLINE bool is_sound(const Survey& found, FloatVec peak, FloatVec bound) {
    return hn::AllTrue(Tag<float>(), hn::AndNot(found.is_outshone, found.least >= bound)) &&
           !are_most(bits_of(found.least < peak * splat(kFaint)), peak);
  }

  // Of the lanes that have any terms.
  static HWY_INLINE bool are_most(uint64_t lanes, FloatVec peak) {
    const int in_use = std::popcount(bits_of(peak > zeros()));
    return 4 * std::popcount(lanes) >= 3 * std::max(in_use, std::min<int>(kLanes, 4));
  }

  HWY_NOINLINE unsigned look_closer(FloatVec* sums, FloatVec peak, FloatVec bound, Survey found,
                                    int64_t channel) {
    const uint64_t not_finite = bits_of(hn::Not(hn::IsFinite(bound)));
    const bool may_have_blanks = not_finite == 0 && are_most(bits_of(found.least < bound), peak);
    const unsigned blanks = may_have_blanks ? find_blanks_() : 0;
    if (blanks != 0) {
      found = survey(peak, [&](int i, FloatVec least) HWY_ATTR {
        const auto is_blank =
            hn::RebindMask(Tag<float>(), hn::TestBit(splat(uint32_t{blanks}), splat(1U << i)));
        sums[i] = hn::IfThenZeroElse(is_blank, sums[i]);
        return offsets_[i] < 0 ? least : hn::IfThenElse(is_blank, least, smaller(least, sums[i]));
      });
      if (is_sound(found, peak, bound)) return 0;
    }

    const uint64_t outshone = bits_of(found.is_outshone);
    unsigned pixels = 0;
    for (unsigned rest = ~blanks % (1U << kPixels); rest != 0; rest &= rest - 1) {
      const int i = std::countr_zero(rest);
      if (offsets_[i] < 0) continue;
      const FloatVec size = hn::Abs(sums[i]);
      const uint64_t faint = bits_of(size < peak * splat(kFaint));
      const uint64_t spoiled = not_finite | (are_most(faint, peak) ? faint : faint & outshone);
      const uint64_t lanes = spoiled | bits_of(size < bound);
      if (lanes == 0) continue;
      pixels |= 1U << i;
      add_doubt(i, lanes << channel,
                spoiled != 0 ? std::numeric_limits<float>::infinity() : max_of_lanes(bound));
    }
    return pixels;
  }

  HWY_INLINE void add_doubt(int pixel, uint64_t channels, float error) {
    const bool is_listed = (pixels_ >> pixel & 1) != 0;
    channels_[pixel] = is_listed ? channels_[pixel] | channels : channels;
    errors_[pixel] = is_listed ? std::max(errors_[pixel], error) : error;
    pixels_ |= 1U << pixel;
  }

  const int64_t* offsets_;
  float share_;
  const FindBlanks& find_blanks_;
  unsigned pixels_ = 0;  // that have doubts, and so entries below
  uint64_t channels_[kPixels];
  float errors_[kPixels];
};

HWY_INLINE FloatVec window_margin(const FloatVec* taps, FloatVec peak, int64_t additions) {
  FloatVec least = hn::Abs(taps[0]);
  GLUEBALL_UNROLL for (int i = 1; i < WindowSums::kTaps; ++i) least = smaller(least, taps[i]);
  return least - error_bound<3>(taps, peak, error_share(additions));
}

// A tap that is small although its parts were not has cancelled, as it would in a direct sum. An
// outlier that some taps do not meet leaves at least one whole edge of the window faint.
inline bool clear_doubtful_taps(const WindowSums& shared_sums, int64_t channels, int64_t parts,
                                TapDoubts doubts) {
  constexpr float kFaint = 1.0f / 2048;
  const WindowSums sums = shared_sums;  // so that stores cannot alias it
  const float share = error_share(sums.additions) * static_cast<float>(parts);
  bool is_finite = true;
  for_each_vector(
      channels, [&](int64_t c, auto part) HWY_ATTR __attribute__((always_inline)) {
        const auto row = [&](int64_t i) HWY_ATTR {
          return first_lanes(load(sums.data + i * sums.width + c), part, zeros());
        };
        const auto edge = [&](int first, int step) HWY_ATTR {
          return larger(larger(hn::Abs(row(first)), row(first + step)), row(first + 2 * step));
        };
        const FloatVec margin = row(WindowSums::kMargin);
        const FloatVec peak = row(WindowSums::kPeak);
        const FloatVec least_edge =
            hn::Min(hn::Min(edge(0, 1), edge(6, 1)), hn::Min(edge(0, 3), edge(2, 3)));
        const FloatVec faint = peak * splat(kFaint);
        const auto is_outshone = least_edge < faint;
        const auto has_margin = margin >= zeros();
        if (HWY_LIKELY(hn::AllTrue(Tag<float>(), hn::AndNot(is_outshone, has_margin)))) return;

        is_finite &= hn::AllTrue(Tag<float>(), hn::IsFinite(margin));
        const FloatVec bound = hn::Max(hn::IfThenElseZero(is_outshone, faint),
                                       hn::IfThenZeroElse(has_margin, peak * splat(share)));
        const auto channel = static_cast<uint64_t>(doubts.first_channel + c);
        uint64_t* word = doubts.bits + channel / 64;
        GLUEBALL_UNROLL for (int i = 0; i < WindowSums::kTaps; ++i, word += doubts.words) {
          const auto is_doubtful = hn::Abs(row(i)) < bound;
          store(hn::IfThenZeroElse(is_doubtful, row(i)), sums.data + i * sums.width + c);
          *word |= bits_of(is_doubtful) << channel % 64;
        }
      });
  return is_finite;
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

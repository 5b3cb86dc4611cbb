#include "cpu/products/narrow/bfloat16_transforms.h"

#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/narrow/instructions.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/bfloat16_transforms.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/narrow/bfloat16_finish-inl.h"
#include "cpu/products/winograd_squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPoints = BFloat16Transforms::kPoints;
constexpr int kTaps = BFloat16Transforms::kTaps;

// A NaN survives, since those of bfloat16 have nothing in their lower halves.
HWY_INLINE WordVec round_pair(FloatVec low, FloatVec high) {
#if GLUEBALL_AVX512 && HWY_TARGET != HWY_STATIC_TARGET
  const WordVec order =
      hn::Iota(Tag<uint32_t>(), 0) * splat(0x10001u) + splat(uint32_t{kLanes << 16});
  return {_mm512_permutexvar_epi16(order.raw, convert_two(low, high).raw)};
#else
  return join_upper_halves(round_upper_half(low), round_upper_half(high));
#endif
}

// Transforms two squares, and writes each point of both as one word.
template <int kSide, auto kRule, class ReadLow, class ReadHigh>
HWY_INLINE void transform_pair(const ReadLow& read_low, const ReadHigh& read_high, uint32_t* target,
                               int64_t stride) {
  FloatVec low[kPoints];
  transform_square<kSide, 4, kRule>(read_low, [&](int i, FloatVec x) HWY_ATTR { low[i] = x; });
  transform_square<kSide, 4, kRule>(read_high, [&](int i, FloatVec x) HWY_ATTR {
    store(round_pair(low[i], x), std::exchange(target, target + stride));
  });
}

// Stands for the padding.
constexpr int64_t kZeroWords = 256;
alignas(kLineBytes) constexpr uint32_t kZeros[kZeroWords] = {};

void transform_input(const InputTiles& given) {
  const InputTiles tiles = given;  // so that stores cannot alias it
  const int64_t stride = tiles.point_bytes / kWordBytes;
  const int64_t ahead = tiles.pixel_bytes;  // in words: two tiles on
  for (int64_t first = 0; first < tiles.channels / 2; first += kZeroWords) {
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const uint32_t* pixels[kPoints];
      GLUEBALL_UNROLL for (int i = 0; i < kPoints; ++i) {
        const std::byte* line = tiles.lines[i / 4];
        const int64_t x = tiles.x + 2 * tile + i % 4;
        pixels[i] = line != nullptr && x >= 0 && x < tiles.line_pixels
                        ? reinterpret_cast<const uint32_t*>(line + x * tiles.pixel_bytes) + first
                        : kZeros;
      }
      uint32_t* row = reinterpret_cast<uint32_t*>(tiles.rows + tile * tiles.row_bytes) + first;
      const int64_t words = std::min(kZeroWords, tiles.channels / 2 - first);
      for_each_vector(
          words, [&](int64_t word, auto part) HWY_ATTR __attribute__((always_inline)) {
            const auto read = [&](int i) HWY_ATTR {
              return load_lanes(Tag<uint32_t>(), pixels[i] + word, part);
            };
            for (const int i : {9, 10, 13, 14}) __builtin_prefetch(pixels[i] + word + ahead);
            transform_pair<4, RulesOf2::of_patch>(
                [&](int i) HWY_ATTR { return lower_half(read(i)); },
                [&](int i) HWY_ATTR { return upper_half(read(i)); }, row + word, stride);
          });
    }
  }
}

void transform_output(const OutputTiles& given) {
  const OutputTiles tiles = given;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    for (int64_t column = 0; column < tiles.columns; column += kLanes) {
      const auto* sums =
          reinterpret_cast<const float*>(tiles.sums) + tile * tiles.tile_stride + column;
      auto* results = reinterpret_cast<float*>(tiles.results) + 2 * tile * tiles.width + column;
      transform_square<4, 2, RulesOf2::to_tile>(
          [&](int i) HWY_ATTR { return load(sums + i * tiles.width); },
          [&](int i, FloatVec x)
              HWY_ATTR { store(x, results + i / 2 * tiles.line_stride + i % 2 * tiles.width); });
    }
  }
}

void of_windows(const uint32_t* windows, int64_t pairs, int64_t width, uint32_t* rows,
                int64_t point_stride) {
  for (int64_t pair = 0; pair < pairs; ++pair, windows += kTaps * kWidestDots, rows += width) {
    for (int64_t column = 0; column < width; column += kLanes) {
      const uint32_t* taps = windows + column;
      transform_pair<3, RulesOf2::of_window>(
          [&](int i) HWY_ATTR { return lower_half(load(taps + i * kWidestDots)); },
          [&](int i) HWY_ATTR { return upper_half(load(taps + i * kWidestDots)); }, rows + column,
          point_stride);
    }
  }
}

template <int kSide, auto kRule>
void of_pairs(const TilePairs& given) {
  const TilePairs pairs = given;
  Squares<2, kSide> squares(*pairs.grid, pairs.first);
  const int64_t ahead = 4 * squares.usual_step() * pairs.grid->pitch;
  for (int64_t tile = 0; tile < pairs.count; tile += 2) {
    const BFloat16* pixels[2][kSide * kSide];
    for (int half = 0; half < 2; ++half) {
      const int64_t* offsets = squares.next();
      GLUEBALL_UNROLL for (int i = 0; i < kSide * kSide; ++i) {
        pixels[half][i] = offsets[i] >= 0 && tile + half < pairs.count
                              ? pairs.images + offsets[i]
                              : reinterpret_cast<const BFloat16*>(kZeros);
      }
    }
    uint32_t* row = pairs.words + tile / 2 * pairs.width;
    int64_t panel_end = pairs.width;
    for_each_vector(
        pairs.channels, [&](int64_t c, auto part) HWY_ATTR __attribute__((always_inline)) {
          // The pixels that are new to the next pair but one. A line of the cache holds two
          // vectors.
          GLUEBALL_UNROLL for (int i = kSide * (kSide - 2); i < kSide * kSide; ++i) {
            if (i % kSide >= kSide - 2) __builtin_prefetch(pixels[c / kLanes % 2][i] + c + ahead);
          }
          if (c == panel_end) {
            row += pairs.panel_stride - pairs.width;
            panel_end += pairs.width;
          }
          transform_pair<kSide, kRule>(
              [&](int i) HWY_ATTR { return load_real(pixels[0][i] + c, part); },
              [&](int i) HWY_ATTR { return load_real(pixels[1][i] + c, part); }, row + c,
              pairs.point_stride);
        });
  }
}

void to_windows(const float* sums, int64_t point_stride, int64_t channels, const float* earlier,
                float* taps) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    transform_square<4, 3, RulesOf2::to_window>(
        [&](int i) HWY_ATTR { return load(sums + i * point_stride + c); },
        [&](int i, FloatVec x) HWY_ATTR {
          const int64_t offset = i * kWidestDots + c;
          store(earlier != nullptr ? x + load(earlier + offset) : x, taps + offset);
        });
  }
}

void round_windows(const float* taps, int64_t channels, uint32_t* words) {
  for (int64_t c = 0; c < channels; c += 2 * kLanes, words += kLanes) {
    FloatVec both[2 * kTaps];
    GLUEBALL_UNROLL for (int i = 0; i < kTaps; ++i) {
      hn::LoadInterleaved2(Tag<float>(), taps + i * kWidestDots + c, both[i], both[kTaps + i]);
    }
    GLUEBALL_UNROLL for (int i = 0; i < kTaps; ++i) {
      store(round_pair(both[2 * i], both[2 * i + 1]), words + i * kWidestDots);
    }
  }
}

const BFloat16Transforms* find_bfloat16_transforms() {
  static constexpr BFloat16Transforms kTransforms = {
      {transform_input, transform_output}, of_windows, of_pairs<4, RulesOf2::of_patch>,
      of_pairs<2, RulesOf2::of_tile>,      to_windows, round_windows};
  return &kTransforms;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(find_bfloat16_transforms);
const BFloat16Transforms& bfloat16_transforms() {
  // The baseline serves a stand-in, where AVX-512 may lack the conversion.
  return dot_instructions().bfloat16 ? *HWY_DYNAMIC_DISPATCH(find_bfloat16_transforms)()
                                     : *HWY_STATIC_DISPATCH(find_bfloat16_transforms)();
}

}  // namespace glueball::cpu
#endif

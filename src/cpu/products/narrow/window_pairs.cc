#include "cpu/products/narrow/window_pairs.h"

#include <algorithm>

#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/tiles.h"
#include "cpu/products/walk.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/window_pairs.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

void regroup(const uint32_t* windows, int64_t pairs, int64_t taps, int64_t targets,
             const WindowPairs::Rows& rows) {
  for (int64_t pair = 0; pair < pairs; ++pair, windows += taps * kWidestDots) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      uint32_t* row = rows.words + pair * rows.pair_stride + rows.tap_offsets[tap];
      const auto half = [&](int64_t index, int64_t target) HWY_ATTR {
        const WordVec words = load(windows + index / 2 * kWidestDots + target);
        return index % 2 == 0 ? hn::ShiftLeft<16>(words) : words;
      };
      for (int64_t target = 0; target < targets; target += kLanes) {
        store(join_upper_halves(half(tap, target), half(taps + tap, target)), row + target);
      }
    }
  }
}

void interleave(const Interleaving& given) {
  Interleaving work = given;  // a copy, which stores cannot alias
  if (work.columns == work.stride && work.columns == work.word_stride) {
    work.columns *= std::exchange(work.rows, 1);
  }
  for (int64_t row = 0; row < work.rows; ++row) {
    for_each_vector(work.columns, [&](int64_t i, auto part) HWY_ATTR {
      const auto read = [&](const BFloat16* halves) HWY_ATTR {
        if (HWY_UNLIKELY(halves == nullptr)) return splat(0u);
        return hn::BitCast(Tag<uint32_t>(), load_real(halves + row * work.stride + i, part));
      };
      store(hn::Or(hn::ShiftRight<16>(read(work.low)), read(work.high)),
            work.words + row * work.word_stride + i);
    });
  }
}

void round_all(const float* sums, int64_t count, BFloat16* target) {
  for_each_vector(count, [&](int64_t i, auto part)
                             HWY_ATTR { store_real(load(sums + i, part), target + i, part); });
}

const PairFunctions* find_pair_functions() {
  static constexpr PairFunctions kFunctions = {interleave, regroup, round_all};
  return &kFunctions;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_pair_functions);

// Words are turned round as if they were floats.
float* as_floats(uint32_t* words) { return reinterpret_cast<float*>(words); }

}  // namespace

const PairFunctions& pair_functions() { return *HWY_DYNAMIC_DISPATCH(find_pair_functions)(); }

bool WindowPairs::suits(const ConvolutionProblem& problem) {
  return problem.source_channels() / problem.groups % 2 == 0 && problem.taps() <= kMostTaps;
}

WindowPairs::WindowPairs(const ConvolutionProblem& problem)
    : tiles_(&tile_kernels()),
      functions_(&pair_functions()),
      is_backward_(problem.is_backward()),
      filters_(problem.group_filters()),
      channels_(problem.group_channels()),
      taps_(problem.taps()) {}

void WindowPairs::write(const std::byte* weight, const Part& part, const Rows& rows) const {
  const int64_t filter = is_backward_ ? 2 * part.first_pair : part.first_target;
  const int64_t channel = is_backward_ ? part.first_target : 2 * part.first_pair;
  const BFloat16* first = reinterpret_cast<const BFloat16*>(weight) +
                          ((part.group * filters_ + filter) * channels_ + channel) * taps_;
  is_backward_ ? pair_filters(first, part, rows) : pair_channels(first, part, rows);
}

void WindowPairs::write_panel(const std::byte* weight, const Part& part, int64_t width,
                              uint32_t* words) const {
  int64_t offsets[kMostTaps];
  Walk{{taps_, part.pairs * width}}.list(0, taps_, offsets);
  write(weight, part, {words, width, offsets});
}

// Filters lie too far apart for the processor to foresee.
void WindowPairs::prefetch(const BFloat16* weight, int64_t filters, int64_t elements) const {
  for (int64_t i = 0; i < filters; ++i, weight += channels_ * taps_) {
    prefetch_rows(reinterpret_cast<const float*>(weight), 1, 0, elements / 2);
  }
}

void WindowPairs::pair_channels(const BFloat16* weight, const Part& part, const Rows& rows) const {
  alignas(kLineBytes) uint32_t windows[kMostTaps * kWidestDots];
  const int64_t step = kMostTaps / taps_;
  for (int64_t pair = 0; pair < part.pairs; pair += step) {
    const int64_t pairs = std::min(step, part.pairs - pair);
    prefetch(weight + 2 * (pair + pairs) * taps_, part.targets, 2 * pairs * taps_);
    tiles_->transpose({reinterpret_cast<const float*>(weight) + pair * taps_, part.targets,
                       channels_ / 2 * taps_, pairs * taps_, as_floats(windows), kWidestDots});
    functions_->regroup(windows, pairs, taps_, part.targets,
                        {rows.words + pair * rows.pair_stride, rows.pair_stride, rows.tap_offsets});
  }
}

void WindowPairs::pair_filters(const BFloat16* weight, const Part& part, const Rows& rows) const {
  alignas(kLineBytes) uint32_t windows[kWidestDots * kMostTaps];
  const int64_t stride = channels_ * taps_;
  for (int64_t pair = 0; pair < part.pairs; ++pair, weight += 2 * stride) {
    prefetch(weight + 4 * stride, 2, part.targets * taps_);
    functions_->interleave({weight, weight + stride, 1, 0, part.targets * taps_, windows, 0});
    tiles_->transpose({.source = as_floats(windows),
                       .rows = part.targets,
                       .row_stride = taps_,
                       .columns = taps_,
                       .target = as_floats(rows.words + pair * rows.pair_stride),
                       .column_offsets = rows.tap_offsets});
  }
}

}  // namespace glueball::cpu
#endif

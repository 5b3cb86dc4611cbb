#include "cpu/products/narrow/window_pairs.h"

#include <algorithm>

#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/tiles.h"
#include "cpu/products/walk.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_PRODUCTS_NARROW_WINDOW_PAIRS_ONCE
#define GLUEBALL_CPU_PRODUCTS_NARROW_WINDOW_PAIRS_ONCE
namespace glueball::cpu {

struct PairingFunctions {
  // From [pair][word][kWidestDots], where a pair's words hold one window and then the other.
  void (*regroup)(const uint32_t* windows, int64_t pairs, int64_t taps, int64_t targets,
                  const WindowPairs::Rows& rows);
  void (*interleave)(const uint16_t* low, const uint16_t* high, int64_t count, uint32_t* words);
};

}  // namespace glueball::cpu
#endif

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

void interleave(const uint16_t* low, const uint16_t* high, int64_t count, uint32_t* words) {
  const Tag<uint16_t> tag;
  for_each_vector<uint16_t>(count, [&](int64_t i, auto part) HWY_ATTR {
    hn::StoreInterleaved2(load_lanes(tag, low + i, part), load_lanes(tag, high + i, part), tag,
                          reinterpret_cast<uint16_t*>(words + i));
  });
}

const PairingFunctions* pairing_functions() {
  static constexpr PairingFunctions kFunctions = {regroup, interleave};
  return &kFunctions;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(pairing_functions);

// Words are turned round as if they were floats.
float* as_floats(uint32_t* words) { return reinterpret_cast<float*>(words); }

}  // namespace

bool WindowPairs::suits(const ConvolutionProblem& problem) {
  return problem.source_channels() / problem.groups % 2 == 0 && problem.taps() <= kMostTaps;
}

WindowPairs::WindowPairs(const ConvolutionProblem& problem)
    : tiles_(&tile_kernels()),
      functions_(HWY_DYNAMIC_DISPATCH(pairing_functions)()),
      is_backward_(problem.is_backward()),
      filters_(problem.group_filters()),
      channels_(problem.group_channels()),
      taps_(problem.taps()) {}

void WindowPairs::write(const std::byte* weight, const Part& part, const Rows& rows) const {
  const int64_t filter = is_backward_ ? 2 * part.first_pair : part.first_target;
  const int64_t channel = is_backward_ ? part.first_target : 2 * part.first_pair;
  const uint16_t* first = reinterpret_cast<const uint16_t*>(weight) +
                          ((part.group * filters_ + filter) * channels_ + channel) * taps_;
  is_backward_ ? pair_filters(first, part, rows) : pair_channels(first, part, rows);
}

void WindowPairs::write_panel(const std::byte* weight, const Part& part, int64_t width,
                              uint32_t* words) const {
  int64_t offsets[kMostTaps];
  Walk{{taps_, part.pairs * width}}.list(0, taps_, offsets);
  write(weight, part, {words, width, offsets});
}

void WindowPairs::pair_channels(const uint16_t* weight, const Part& part, const Rows& rows) const {
  alignas(kLineBytes) uint32_t windows[kMostTaps * kWidestDots];
  const int64_t step = kMostTaps / taps_;
  for (int64_t pair = 0; pair < part.pairs; pair += step) {
    const int64_t pairs = std::min(step, part.pairs - pair);
    tiles_->transpose({reinterpret_cast<const float*>(weight) + pair * taps_, part.targets,
                       channels_ / 2 * taps_, pairs * taps_, as_floats(windows), kWidestDots});
    functions_->regroup(windows, pairs, taps_, part.targets,
                        {rows.words + pair * rows.pair_stride, rows.pair_stride, rows.tap_offsets});
  }
}

void WindowPairs::pair_filters(const uint16_t* weight, const Part& part, const Rows& rows) const {
  alignas(kLineBytes) uint32_t windows[kWidestDots * kMostTaps];
  const int64_t stride = channels_ * taps_;
  for (int64_t pair = 0; pair < part.pairs; ++pair, weight += 2 * stride) {
    functions_->interleave(weight, weight + stride, part.targets * taps_, windows);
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

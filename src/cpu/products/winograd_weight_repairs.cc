#include "cpu/products/winograd_weight_repairs.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/winograd_weight_repairs.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

#ifndef GLUEBALL_CPU_PRODUCTS_MAP_KERNELS
#define GLUEBALL_CPU_PRODUCTS_MAP_KERNELS
namespace glueball::cpu {

// Maps are whole cache lines long.
struct MapKernels {
  static constexpr int64_t kChannels = kLineFloats;

  // Sets a bit of bits[c] for each of up to 32 pixels that is nonzero in channel c.
  void (*find_nonzeros)(const float* data, int64_t stride, int64_t pixels, int64_t channels,
                        uint32_t* bits);
  // Of the `candidates` among 64 maps, those that overlap `other`.
  uint64_t (*find_overlapping)(const uint64_t* maps, uint64_t candidates, const uint64_t* other,
                               int64_t words);
  int64_t (*count_overlap)(const uint64_t* a, const uint64_t* b, int64_t words);
};

}  // namespace glueball::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

void find_nonzeros(const float* data, int64_t stride, int64_t pixels, int64_t channels,
                   uint32_t* bits) {
  // The pixels lie too far apart for the processor to foresee.
  constexpr int64_t kAhead = 32;
  prefetch_rows(data + kAhead * stride, pixels, stride, 1);
  for_each_vector(channels, [&](int64_t c, auto part) HWY_ATTR {
    Vec<uint32_t> found = splat(0U);
    for (int64_t i = pixels - 1; i >= 0; --i) {
      const auto is_zero =
          hn::RebindMask(Tag<uint32_t>(), load(data + i * stride + c, part) == splat(0.0f));
      found = hn::Or(found + found, hn::IfThenZeroElse(is_zero, splat(1U)));
    }
    store(found, bits + c);
  });
}

uint64_t find_overlapping(const uint64_t* maps, uint64_t candidates, const uint64_t* other,
                          int64_t words) {
  const Vec<uint64_t> none = splat(uint64_t{0});
  uint64_t found = 0;
  for (; candidates != 0; candidates &= candidates - 1) {
    const int number = std::countr_zero(candidates);
    const uint64_t* map = maps + number * words;
    Vec<uint64_t> both = none;
    for (int64_t i = 0; i < words; i += kLanesOf<uint64_t>) {
      both = hn::OrAnd(both, load(map + i), load(other + i));
    }
    found |= static_cast<uint64_t>(!hn::AllTrue(Tag<uint64_t>(), both == none)) << number;
  }
  return found;
}

int64_t count_overlap(const uint64_t* a, const uint64_t* b, int64_t words) {
  int64_t count = 0;
  for (int64_t i = 0; i < words; ++i) count += std::popcount(a[i] & b[i]);
  return count;
}

constexpr MapKernels kMapKernels{find_nonzeros, find_overlapping, count_overlap};
const MapKernels* map_kernels() { return &kMapKernels; }

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(map_kernels);

constexpr int64_t kTaps = WindowSums::kTaps;
constexpr int64_t kLineWords = 8;

bool has_any(const uint64_t* words, int64_t count) {
  uint64_t all = 0;
  for (int64_t i = 0; i < count; ++i) all |= words[i];
  return all != 0;
}

void shift_map(const uint64_t* map, int64_t words, int64_t pixels, uint64_t* shifted) {
  const int64_t whole = pixels / 64;
  const int64_t bits = pixels % 64;
  std::fill_n(shifted, whole, 0);
  uint64_t carry = 0;
  for (int64_t i = whole; i < words; ++i) {
    shifted[i] = map[i - whole] << bits | carry;
    carry = map[i - whole] >> 1 >> (63 - bits);
  }
}

}  // namespace

WeightRepairer::WeightRepairer(const ConvolutionProblem& problem)
    : kernels_(*HWY_DYNAMIC_DISPATCH(map_kernels)()),
      problem_(problem),
      input_{problem.channels, problem.axes[1].input, problem.axes[2].input,
             problem.axes[1].padding, problem.axes[2].padding},
      gradient_{problem.filters, problem.axes[1].output, problem.axes[2].output, 0, 0},
      lines_(input_.height + 2 * input_.top),
      line_(input_.width + 2 * input_.left),
      map_words_(round_up(divide_up(problem.batch * lines_ * line_, 64), kLineWords)),
      channel_words_(divide_up(problem.channels, 64)) {}

size_t WeightRepairer::doubt_bytes() const {
  return round_up(problem_.filters * kTaps * channel_words_, kLineWords) * sizeof(uint64_t);
}

// The maps of the input and the gradient; one more for each thread; and a bit for each channel.
size_t WeightRepairer::scratch_bytes() const {
  const int64_t maps = problem_.channels + problem_.filters + thread_count();
  return (maps * map_words_ + channel_words_) * sizeof(uint64_t);
}

int64_t WeightRepairer::tap_offset(int64_t tap) const {
  return tap / 3 * problem_.axes[1].dilation * line_ + tap % 3 * problem_.axes[2].dilation;
}

void WeightRepairer::draw_maps(const float* data, const Image& image, int64_t first_channel,
                               uint64_t* maps) const {
  constexpr int64_t kPixels = 32;
  const int64_t channels = std::min(MapKernels::kChannels, image.channels - first_channel);
  maps += first_channel * map_words_;
  std::fill_n(maps, channels * map_words_, 0);
  for (int64_t line = 0; line < problem_.batch * image.height; ++line) {
    const int64_t start =
        (line / image.height * lines_ + line % image.height + image.top) * line_ + image.left;
    for (int64_t x = 0; x < image.width;) {
      const int64_t place = start + x;
      const int64_t pixels = std::min({kPixels, image.width - x, 64 - place % 64});
      uint32_t bits[MapKernels::kChannels];
      kernels_.find_nonzeros(data + (line * image.width + x) * image.channels + first_channel,
                             image.channels, pixels, channels, bits);
      for (int64_t c = 0; c < channels; ++c) {
        maps[c * map_words_ + place / 64] |= uint64_t{bits[c]} << place % 64;
      }
      x += pixels;
    }
  }
}

float WeightRepairer::sum_overlap(const float* input, const float* gradient,
                                  const uint64_t* input_map, const uint64_t* shifted,
                                  int64_t tap) const {
  const int64_t rows_apart = problem_.axes[1].source(0, tap / 3);
  const int64_t columns_apart = problem_.axes[2].source(0, tap % 3);
  double total = 0;
  // These two lead from a place in the maps to pixels, until the line ends.
  int64_t to_input = 0;
  int64_t to_gradient = 0;
  int64_t line_end = 0;
  for (int64_t word = 0; word < map_words_; ++word) {
    for (uint64_t rest = input_map[word] & shifted[word]; rest != 0; rest &= rest - 1) {
      const int64_t place = 64 * word + std::countr_zero(rest);
      if (place >= line_end) {
        const int64_t line = place / line_;
        const int64_t image = line / lines_;
        const int64_t y = line % lines_ - input_.top;
        const int64_t start = line * line_ + input_.left;
        to_input = (image * input_.height + y) * input_.width - start;
        to_gradient =
            (image * gradient_.height + y - rows_apart) * gradient_.width - columns_apart - start;
        line_end = (line + 1) * line_;
      }
      total += input[(place + to_input) * input_.channels] *
               gradient[(place + to_gradient) * gradient_.channels];
    }
  }
  return static_cast<float>(total);
}

void WeightRepairer::repair_filter(const Operands& operands, int64_t filter, const uint64_t* maps,
                                   uint64_t* shifted, std::atomic<int64_t>& budget) const {
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    const uint64_t* doubts = operands.doubts + (filter * kTaps + tap) * channel_words_;
    if (!has_any(doubts, channel_words_)) continue;
    shift_map(maps + (input_.channels + filter) * map_words_, map_words_, tap_offset(tap), shifted);
    for (int64_t word = 0; word < channel_words_; ++word) {
      uint64_t rest = kernels_.find_overlapping(maps + 64 * word * map_words_, doubts[word],
                                                shifted, map_words_);
      for (; rest != 0; rest &= rest - 1) {
        const int64_t channel = 64 * word + std::countr_zero(rest);
        const uint64_t* map = maps + channel * map_words_;
        budget -= kernels_.count_overlap(map, shifted, map_words_);
        if (budget < 0) return;
        operands.weight[(filter * input_.channels + channel) * kTaps + tap] =
            sum_overlap(operands.input + channel, operands.gradient + filter, map, shifted, tap);
      }
    }
  }
}

bool WeightRepairer::repair(const Operands& operands) const {
  constexpr int64_t kBand = MapKernels::kChannels;
  auto* maps = static_cast<uint64_t*>(operands.scratch);
  uint64_t* shifted = maps + (input_.channels + gradient_.channels) * map_words_;
  uint64_t* needed = shifted + thread_count() * map_words_;
  std::fill_n(needed, channel_words_, 0);
  for (int64_t row = 0; row < gradient_.channels * kTaps; ++row) {
    for (int64_t i = 0; i < channel_words_; ++i)
      needed[i] |= operands.doubts[row * channel_words_ + i];
  }
  if (!has_any(needed, channel_words_)) return true;

  parallel_tasks(divide_up(input_.channels, kBand), [&](int64_t band, int /*thread*/) {
    const int64_t first = band * kBand;
    if ((needed[first / 64] >> first % 64) % (1 << kBand) == 0) return;
    draw_maps(operands.input, input_, first, maps);
  });

  constexpr int64_t kTermCost = 128;  // in multiplications of the direct kernel
  std::atomic<int64_t> budget = problem_.batch * problem_.output_pixels() * input_.channels *
                                gradient_.channels * kTaps / kTermCost;
  parallel_tasks(divide_up(gradient_.channels, kBand), [&](int64_t band, int thread) {
    const int64_t first = band * kBand;
    const int64_t filters = std::min(kBand, gradient_.channels - first);
    const int64_t words = kTaps * channel_words_;
    if (!has_any(operands.doubts + first * words, filters * words)) return;
    draw_maps(operands.gradient, gradient_, first, maps + input_.channels * map_words_);
    for (int64_t filter = first; filter < first + filters && budget >= 0; ++filter) {
      repair_filter(operands, filter, maps, shifted + thread * map_words_, budget);
    }
  });
  return budget >= 0;
}

}  // namespace glueball::cpu
#endif

// Brings a bfloat16 convolution's weight and pixels into words, a vector at a time. Training does
// that on every step.
#pragma once

#include <optional>

#include "core/element_types.h"
#include "cpu/products/problem.h"

namespace glueball::cpu {

// words[i * word_stride + j] holds low[i * stride + j] and high[i * stride + j]. Either may be
// null, for zeros. The rest of a row's last vector may be spoilt.
struct Interleaving {
  const BFloat16* low;
  const BFloat16* high;
  int64_t rows;
  int64_t stride;
  int64_t columns;
  uint32_t* words;
  int64_t word_stride;
};

// A word holds one tap of two neighbouring *source* channels, which are those of the image that the
// pass reads. Words lie side by side for the *target* channels.
class WindowPairs {
 public:
  // Of one group. There are at most `kWidestDots` targets.
  struct Part {
    int64_t group;
    int64_t first_pair;
    int64_t pairs;
    int64_t first_target;
    int64_t targets;
  };
  // The rest of a row's last vector may be spoilt.
  struct Rows {
    uint32_t* words;
    int64_t pair_stride;
    const int64_t* tap_offsets;
  };

  static constexpr int64_t kMostTaps = 64;

  static bool suits(const ConvolutionProblem& problem);
  explicit WindowPairs(const ConvolutionProblem& problem);
  static std::optional<WindowPairs> of(const ConvolutionProblem& problem, DType dtype) {
    if (dtype != DType::kBFloat16 || !suits(problem)) return std::nullopt;
    return WindowPairs(problem);
  }

  bool is_backward() const { return is_backward_; }
  int64_t pairs() const { return (is_backward_ ? filters_ : channels_) / 2; }  // of a group
  void write(const std::byte* weight, const Part& part, const Rows& rows) const;
  // As the rows of a panel whose depth is [tap][source].
  void write_panel(const std::byte* weight, const Part& part, int64_t width, uint32_t* words) const;

 private:
  void prefetch(const BFloat16* weight, int64_t filters, int64_t elements) const;
  void pair_channels(const BFloat16* weight, const Part& part, const Rows& rows) const;
  void pair_filters(const BFloat16* weight, const Part& part, const Rows& rows) const;

  const struct TileKernels* tiles_;
  const struct PairFunctions* functions_;
  bool is_backward_;
  int64_t filters_;  // of a group
  int64_t channels_;
  int64_t taps_;
};

struct PairFunctions {
  void (*interleave)(const Interleaving& interleaving);
  // From [pair][word][kWidestDots], where a pair's words hold one window and then the other.
  void (*regroup)(const uint32_t* windows, int64_t pairs, int64_t taps, int64_t targets,
                  const WindowPairs::Rows& rows);
  void (*round)(const float* sums, int64_t count, BFloat16* target);
};

// Those of the current SIMD target.
const PairFunctions& pair_functions();

}  // namespace glueball::cpu

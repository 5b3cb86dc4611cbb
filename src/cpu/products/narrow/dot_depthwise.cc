// Depthwise convolution with VNNI or AVX-512 BF16. A word holds one channel of four or two lines,
// one below the other, so each column of the image is interleaved once for a line of the output.
// The sums of the windows that hold it stay in registers, and move up as they are finished.
#include <array>
#include <numeric>

#include "core/check.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/instructions.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/product.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_PRODUCTS_NARROW_DOT_DEPTHWISE_ONCE
#define GLUEBALL_CPU_PRODUCTS_NARROW_DOT_DEPTHWISE_ONCE
namespace glueball::cpu {
namespace {

constexpr int64_t kLargestWindow = 5;

// One line of the output.
struct DepthwiseLine {
  std::array<const void*, kLargestWindow> lines{};  // of the image; null in the padding
  const void* end;                                  // of all the images
  ConvolutionAxis along;
  int64_t channels;
  int64_t source_pitch;  // between pixels
  int64_t target_pitch;
  uint8_t flip;  // makes codes unsigned
  const std::byte* packed;
  const Finish* finish;
  int64_t target;
  uint32_t* sums;  // room for a block of channels in each pixel
};

struct LineKernel {
  int64_t block = 0;  // of channels
  int64_t word_elements = 0;
  void (*compute)(const DepthwiseLine& line) = nullptr;
};

}  // namespace
}  // namespace glueball::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/dot_depthwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/narrow/bfloat16_finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

#if GLUEBALL_AVX

struct CodeStandIn : InRegisters {
  using Left = uint8_t;
  static HWY_NOINLINE void add(Words& sums, Words a, Words b) {
    using Portable = StandIn<uint8_t, int8_t, kWords, 1>;
    Portable::Words lanes = Portable::read(&sums);
    Portable::add(lanes, Portable::read(&a), Portable::read(&b));
    sums = read(&lanes);
  }
};

template <class Dot, int kSide, int kStride>
class Depthwise {
 public:
  static constexpr LineKernel kernel() { return {kBlock, kVectors, compute}; }

 private:
  using Words = typename Dot::Words;
  static constexpr bool kIsReal = std::is_same_v<typename Dot::Left, BFloat16>;
  using Element = hwy::UnsignedFromSize<sizeof(typename Dot::Left)>;

  // A vector of elements from each line of a word makes as many vectors of words.
  static constexpr int kVectors = kWordBytes / sizeof(Element);
  static constexpr int64_t kBlock = kVectors * kLanes;
  static constexpr int kWords = (kSide + kVectors - 1) / kVectors;  // down a window
  static constexpr int kOpenWindows = (kSide + kStride - 1) / kStride;
  static constexpr int64_t kRowBytes = kBlock * kWordBytes;

  // Interleaving keeps within 128 bits, so the channels are first dealt out to those.
  static HWY_INLINE auto dealing_order() {
    static constexpr auto kOrder = [] {
      std::array<int32_t, kLanes> order{};
      constexpr int kUnit = 4 / kVectors;
      for (int i = 0; i < kLanes; ++i) {
        order[i] = (i % 4 / kUnit * (kLanes / 4) + i / 4) * kUnit + i % kUnit;
      }
      return order;
    }();
    return hn::SetTableIndices(Tag<uint32_t>(), kOrder.data());
  }

  static HWY_INLINE void interleave(const Vec<Element> (&lines)[kSide], int word,
                                    Words (&words)[kVectors]) {
    const Tag<Element> tag;
    const Tag<uint16_t> pair_tag;
    // Lines beyond the window meet weights of zero, which must not meet an infinity.
    const auto line = [&](int i) HWY_ATTR {
      const int y = word * kVectors + i;
      return kIsReal && y >= kSide ? hn::Zero(tag) : lines[std::min(y, kSide - 1)];
    };
    const auto low = hn::BitCast(pair_tag, hn::InterleaveLower(tag, line(0), line(1)));
    const auto high = hn::BitCast(pair_tag, hn::InterleaveUpper(tag, line(0), line(1)));
    if constexpr (kVectors == 2) {
      words[0] = Words(low.raw);
      words[1] = Words(high.raw);
    } else {
      const auto next_low = hn::BitCast(pair_tag, hn::InterleaveLower(tag, line(2), line(3)));
      const auto next_high = hn::BitCast(pair_tag, hn::InterleaveUpper(tag, line(2), line(3)));
      words[0] = Words(hn::InterleaveLower(pair_tag, low, next_low).raw);
      words[1] = Words(hn::InterleaveUpper(pair_tag, low, next_low).raw);
      words[2] = Words(hn::InterleaveLower(pair_tag, high, next_high).raw);
      words[3] = Words(hn::InterleaveUpper(pair_tag, high, next_high).raw);
    }
  }

  static HWY_INLINE Vec<Element> deal(Vec<Element> elements) {
    const auto words =
        hn::TableLookupLanes(hn::BitCast(Tag<uint32_t>(), elements), dealing_order());
    return hn::BitCast(Tag<Element>(), words);
  }

  static void compute(const DepthwiseLine& line) {
    const std::byte* packed = line.packed;
    for (int64_t channel = 0; channel < line.channels; channel += kBlock) {
      const int64_t count = std::min(kBlock, line.channels - channel);
      const bool is_direct = line.finish->is_plain && (kPlainFinishGrain == 1 || count == kBlock);
      compute_block(line, channel, count, packed, is_direct);
      packed += (1 + kWords * kSide) * kRowBytes;
      if (is_direct) continue;
      (*line.finish)({line.sums, kBlock, line.along.output, count, channel, line.target + channel,
                      line.target_pitch});
    }
  }

  static HWY_NOINLINE void compute_block(const DepthwiseLine& line, int64_t channel, int64_t count,
                                         const std::byte* packed, bool is_direct) {
    static constexpr Element kPadding[kBlock] = {};
    const int64_t source_pitch = line.source_pitch;
    const int64_t target_pitch = line.target_pitch;
    const auto width = static_cast<uint64_t>(line.along.input);
    const int64_t pixels = line.along.output;
    const Element* lines[kSide];
    int64_t steps[kSide];
    [[maybe_unused]] bool is_far_from_end = true;
    GLUEBALL_UNROLL for (int i = 0; i < kSide; ++i) {
      const bool is_inside = line.lines[i] != nullptr;
      lines[i] = is_inside ? static_cast<const Element*>(line.lines[i]) + channel : kPadding;
      steps[i] = is_inside ? source_pitch : 0;
      is_far_from_end &= !is_inside || static_cast<const Element*>(line.end) - lines[i] >=
                                           (line.along.input - 1) * source_pitch + kBlock;
    }
    const Tag<Element> tag;
    const auto flip = hn::Set(tag, kIsReal ? 0 : line.flip);
    const auto read = [&](const Element* codes) HWY_ATTR {
      return !GLUEBALL_AVX512 && HWY_LIKELY(is_far_from_end) ? load_lanes(tag, codes)
                                                             : load_lanes(tag, codes, count);
    };
    const FinishOf<Dot, kVectors> finish(*line.finish, channel, count);
    const int64_t target = line.target + channel;
    uint32_t* room = line.sums;

    Words weights[kWords][kSide][kVectors];  // in registers, as far as those go
    GLUEBALL_UNROLL for (int i = 0; i < kWords * kSide; ++i) {
      GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
        weights[i / kSide][i % kSide][j] =
            Dot::read(packed + (1 + i) * kRowBytes + j * sizeof(Words));
      }
    }
    Words sums[kOpenWindows][1][kVectors] = {};
    // Each turn takes the last columns of one window. The first turns only open windows.
    int64_t x = line.along.source(1 - kOpenWindows, kSide - kStride);
    for (int64_t pixel = 1 - kOpenWindows; pixel < pixels; ++pixel) {
      GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
        GLUEBALL_UNROLL for (int i = 1; i < kOpenWindows; ++i) sums[i - 1][0][j] = sums[i][0][j];
        sums[kOpenWindows - 1][0][j] = Dot::read(packed + j * sizeof(Words));
      }
      GLUEBALL_UNROLL for (int last = kSide - kStride; last < kSide; ++last, ++x) {
        Vec<Element> column[kSide];
        if (HWY_LIKELY(static_cast<uint64_t>(x) < width)) {
          GLUEBALL_UNROLL for (int i = 0; i < kSide; ++i) {
            column[i] = deal(hn::Xor(read(lines[i] + x * steps[i]), flip));
          }
        } else {
          GLUEBALL_UNROLL for (Vec<Element>& codes : column) codes = deal(flip);
        }
        GLUEBALL_UNROLL for (int word = 0; word < kWords; ++word) {
          Words words[kVectors];
          interleave(column, word, words);
          GLUEBALL_UNROLL for (int i = 0; i * kStride <= last; ++i) {
            GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
              Dot::add(sums[i][0][j], words[j], weights[word][last - i * kStride][j]);
            }
          }
        }
      }
      if (pixel < 0) continue;
      if (HWY_LIKELY(is_direct)) {
        finish.write(sums[0], target + pixel * target_pitch, 0);
        continue;
      }
      GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
        const Words words = sums[0][0][j];
        std::memcpy(room + pixel * kBlock + j * kLanes, &words, sizeof(words));
      }
    }
  }
};

template <class Dot>
LineKernel line_kernel_for(int64_t side, int64_t stride) {
  if (side == 3)
    return stride == 1 ? Depthwise<Dot, 3, 1>::kernel() : Depthwise<Dot, 3, 2>::kernel();
  return stride == 1 ? Depthwise<Dot, 5, 1>::kernel() : Depthwise<Dot, 5, 2>::kernel();
}

#endif

// Without an instruction, float32 is as quick as pairs of int16.
LineKernel find_line_kernel([[maybe_unused]] const ConvolutionAxis& along, DType dtype) {
  [[maybe_unused]] const DotInstructions has = allowed_instructions();
  if (dtype == DType::kBFloat16) {
#if GLUEBALL_AVX512
    if (has.bfloat16) return line_kernel_for<BFloat16Dot>(along.window, along.stride);
#endif
    return {};
  }
#if GLUEBALL_AVX
  if (has_vnni(has)) return line_kernel_for<CodeDot>(along.window, along.stride);
  if (uses_stand_ins()) return line_kernel_for<CodeStandIn>(along.window, along.stride);
#endif
  return {};
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_line_kernel);

// A part of the packed weight is a block of channels: a row of first sums, and then a row of words
// for each word down the window and each tap along it.
class DotDepthwiseKernel final : public NarrowKernel {
 public:
  DotDepthwiseKernel(const ConvolutionProblem& problem, const KernelRequest& request,
                     const LineKernel& kernel)
      : NarrowKernel(problem.epilogue, request, problem.channels),
        problem_(problem),
        kernel_(kernel),
        side_(problem.axes[2].window),
        element_bytes_(static_cast<int64_t>(size_of(request.input(0).dtype))),
        flip_(request.input(0).dtype == DType::kInt8 ? 0x80 : 0),
        part_bytes_((1 + divide_up(side_, kernel.word_elements) * side_) * kernel.block *
                    kWordBytes) {
    const std::string format = text("depthwise blocks of {} words of {}, offset {}", kernel.block,
                                    kernel.word_elements, int{flip_});
    declare({.parts = divide_up(problem.channels, kernel.block),
             .part_bytes = part_bytes_,
             .kept_format = problem.has_constant_weight ? std::optional(format) : std::nullopt,
             .pieces = problem.batch * problem.axes[1].output,
             .tasks = task_count_for(problem.batch * problem.output_pixels() * problem.channels *
                                     problem.taps() / 2),
             .thread_bytes = problem.axes[2].output * kernel.block * kWordBytes});
  }

 private:
  void pack_part(const std::byte* weight, int64_t part, std::byte* packed) const override {
    std::memset(packed, 0, part_bytes_);
    const int64_t block = kernel_.block;
    const int64_t elements = kernel_.word_elements;
    const int64_t taps = side_ * side_;
    for (int64_t i = 0; i < std::min(block, problem_.channels - part * block); ++i) {
      const int8_t* filter =
          reinterpret_cast<const int8_t*>(weight) + (part * block + i) * taps * element_bytes_;
      reinterpret_cast<int32_t*>(packed)[i] = -flip_ * std::accumulate(filter, filter + taps, 0);
      for (int64_t y = 0; y < side_; ++y) {
        for (int64_t x = 0; x < side_; ++x, filter += element_bytes_) {
          const int64_t place =
              ((1 + y / elements * side_ + x) * block + i) * elements + y % elements;
          if (element_bytes_ == 2) {
            std::memcpy(packed + place * 2, filter, 2);
          } else if (elements == 4) {
            reinterpret_cast<int8_t*>(packed)[place] = *filter;
          } else {
            // NOLINTNEXTLINE(bugprone-signed-char-misuse): codes are numbers
            reinterpret_cast<int16_t*>(packed)[place] = *filter;
          }
        }
      }
    }
  }

  void compute(const Operands& operands, int64_t piece, Workspace workspace) const override {
    const auto& [deep, down, along] = problem_.axes;
    Operands image = operands;
    image.left += piece / down.output * down.input * source_line_bytes();
    compute_band(image,
                 {.line = piece % down.output,
                  .lines = 1,
                  .target = piece * target_line(),
                  .source_lines = down.input},
                 workspace.bytes);
  }

  void compute_band(const Operands& operands, const Band& band,
                    std::byte* workspace) const override {
    const auto& [deep, down, along] = problem_.axes;
    DepthwiseLine line{.end = operands.left_end,
                       .along = along,
                       .channels = problem_.channels,
                       .source_pitch = problem_.source_pitch(),
                       .target_pitch = problem_.target_pitch(),
                       .flip = flip_,
                       .packed = operands.packed,
                       .finish = &operands.finish,
                       .target = band.target,
                       .sums = reinterpret_cast<uint32_t*>(workspace)};
    for (int64_t done = 0; done < band.lines; ++done, line.target += target_line()) {
      for (int64_t i = 0; i < side_; ++i) {
        const int64_t y = down.source(band.line + done, i);
        line.lines[i] =
            down.holds(y) ? operands.left + y % band.source_lines * source_line_bytes() : nullptr;
      }
      kernel_.compute(line);
    }
  }

  int64_t source_line_bytes() const {
    return problem_.axes[2].input * problem_.source_pitch() * element_bytes_;
  }
  int64_t target_line() const { return problem_.axes[2].output * problem_.target_pitch(); }

  ConvolutionProblem problem_;
  LineKernel kernel_;
  int64_t side_;  // of the window
  int64_t element_bytes_;
  uint8_t flip_;
  int64_t part_bytes_;
};

LineKernel line_kernel_of(const ConvolutionProblem& problem, DType dtype) {
  const auto& [deep, down, along] = problem.axes;
  if ((along.window != 3 && along.window != 5) || down.window != along.window || along.stride > 2 ||
      along.dilation != 1) {
    return {};
  }
  return HWY_DYNAMIC_DISPATCH(find_line_kernel)(along, dtype);
}

}  // namespace

bool has_dot_depthwise(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_line_kernel)({.window = 3}, dtype).compute != nullptr;
}

bool suits_dot_depthwise(const ConvolutionProblem& problem, DType dtype) {
  return suits_narrow_depthwise(problem) && line_kernel_of(problem, dtype).compute != nullptr;
}

std::unique_ptr<Kernel> dot_depthwise(const ConvolutionProblem& problem,
                                      const KernelRequest& request) {
  const LineKernel kernel = line_kernel_of(problem, request.input(0).dtype);
  if (kernel.compute == nullptr || request.input(1).dtype == DType::kUInt8) return nullptr;
  return std::make_unique<DotDepthwiseKernel>(problem, request, kernel);
}

}  // namespace glueball::cpu
#endif

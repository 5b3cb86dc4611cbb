// The weight gradient of a 3 x 3 convolution in bfloat16, by Winograd's algorithm. A task takes a
// group of filters and a share of the tiles, a chunk of those at a time, and works alone, so that
// what it transforms is still in its cache when it is used. Taps are summed in float32.
#include <algorithm>
#include <numeric>

#include "core/thread_pool.h"
#include "cpu/products/convolution.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/bfloat16_transforms.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kPoints = BFloat16Transforms::kPoints;
constexpr int64_t kTaps = BFloat16Transforms::kTaps;
constexpr int64_t kBlock = kWidestDots;  // of channels
constexpr int64_t kTapFloats = kTaps * kBlock;

class WinogradWeightGradient final : public Kernel {
 public:
  WinogradWeightGradient(const ConvolutionProblem& problem, const DotKernels& kernels)
      : kernels_(kernels),
        input_(source_grid(problem, 2)),
        output_(target_grid(problem, 2)),
        tiles_(problem.batch * output_.down.tiles * output_.across.tiles),
        blocks_(divide_up(input_.channels, kBlock)),
        share_floats_(blocks_ * output_.channels * kTapFloats) {
    // Every group transforms the input again, and every share has taps of its own.
    const int64_t threads = thread_count();
    groups_ = divide_up(output_.channels, kMostFilters);
    shares_ = std::clamp<int64_t>(tiles_ / kMostTiles, 1, threads / std::gcd(groups_, threads));
    if (groups_ * shares_ % threads != 0) {
      groups_ = std::min(divide_up(output_.channels, kLineFloats), round_up(groups_, threads));
    }
    const int64_t most_tiles = divide_up(tiles_, shares_);
    chunk_ = round_up(divide_up(most_tiles, divide_up(most_tiles, kMostTiles)), 2);
    word_offsets_ = multiples(chunk_ / 2, kPairWords * kWordBytes);
    row_stride_ = staggered(chunk_ / 2 * kPairWords);
    panel_stride_ = staggered(chunk_ / 2 * kBlock);

    ScratchLayout own;
    rows_ = own.reserve(kPoints * row_stride_);
    panels_ = own.reserve(kPoints * panel_stride_);
    sums_ = own.reserve(kPoints * kSumStride);
    own_size_ = static_cast<int64_t>(own.bytes() / sizeof(float));
    scratch_.reserve(threads * own_size_);
    taps_ = scratch_.reserve(tiles_ > chunk_ ? shares_ * share_floats_ : 0);
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flush;
    auto* scratch = static_cast<float*>(arguments.scratch);
    parallel_tasks(shares_ * groups_, [&](int64_t task, int thread) {
      const int64_t share = task / groups_;
      const int64_t begin = tiles_ * share / shares_;
      const int64_t end = tiles_ * (share + 1) / shares_;
      const int64_t filter = first_filter(task % groups_);
      for (int64_t first = begin; first < end; first += chunk_) {
        add_chunk(arguments, {.first = first,
                              .tiles = std::min(chunk_, end - first),
                              .filter = filter,
                              .filters = first_filter(task % groups_ + 1) - filter,
                              .follows_another = first > begin,
                              .is_final = shares_ == 1 && first + chunk_ >= end,
                              .own = scratch + thread * own_size_,
                              .taps = scratch + taps_ + share * share_floats_});
      }
    });
    if (shares_ > 1) join_shares(scratch + taps_, arguments.output<BFloat16>());
  }

 private:
  static constexpr int64_t kMostFilters = 128;  // in a group
  static constexpr int64_t kMostTiles = 96;     // in a chunk
  static constexpr int64_t kPairWords = staggered(kMostFilters);
  static constexpr int64_t kSumRows = 4 * kDotRows;
  static constexpr int64_t kSumStride = staggered(kSumRows * kBlock);

  struct Chunk {
    int64_t first;
    int64_t tiles;
    int64_t filter;
    int64_t filters;
    bool follows_another;
    bool is_final;
    float* own;   // the thread's scratch
    float* taps;  // the share's

    int64_t words() const { return divide_up(tiles, 2); }
  };

  int64_t first_filter(int64_t group) const {
    const int64_t lines = divide_up(output_.channels, kLineFloats);
    return std::min(output_.channels, lines * group / groups_ * kLineFloats);
  }
  int64_t channels_in(int64_t block) const {
    return std::min(kBlock, input_.channels - block * kBlock);
  }
  int64_t taps_offset(int64_t block, int64_t filter) const {
    return (block * output_.channels + filter) * kTapFloats;
  }

  void add_chunk(const KernelArguments& arguments, const Chunk& chunk) const {
    make_rows(arguments.input<BFloat16>(1), chunk);
    for (int64_t block = 0; block < blocks_; ++block) {
      const int64_t channels = channels_in(block);
      transforms_.of_patch_pairs({arguments.input<BFloat16>(0) + block * kBlock, channels, &input_,
                                  chunk.first, chunk.tiles,
                                  reinterpret_cast<uint32_t*>(chunk.own + panels_), panel_stride_,
                                  chunk.words() * kernels_.width, kernels_.width});
      for (int64_t row = 0; row < chunk.filters; row += kSumRows) {
        const int64_t rows = std::min(kSumRows, chunk.filters - row);
        multiply(chunk, row, rows, channels);
        for (int64_t i = 0; i < rows; ++i) {
          alignas(kLineBytes) float finished[kTapFloats];
          const int64_t filter = chunk.filter + row + i;
          const int64_t offset = taps_offset(block, filter);
          transforms_.to_windows(chunk.own + sums_ + i * kBlock, kSumStride, channels,
                                 chunk.follows_another ? chunk.taps + offset : nullptr,
                                 chunk.is_final ? finished : chunk.taps + offset);
          if (chunk.is_final) store_windows(finished, block, filter, arguments.output<BFloat16>());
        }
      }
    }
  }

  // As [point][pair of tiles][filter].
  void make_rows(const BFloat16* gradient, const Chunk& chunk) const {
    for (int64_t row = 0; row < chunk.filters; row += kBlock) {
      transforms_.of_tile_pairs({gradient + chunk.filter + row,
                                 std::min(kBlock, chunk.filters - row), &output_, chunk.first,
                                 chunk.tiles, reinterpret_cast<uint32_t*>(chunk.own + rows_ + row),
                                 row_stride_, 0, kPairWords});
    }
  }

  void multiply(const Chunk& chunk, int64_t row, int64_t rows, int64_t channels) const {
    alignas(kLineBytes) static constexpr uint32_t kZeros[kBlock] = {};
    for (int64_t point = 0; point < kPoints; ++point) {
      const float* left = chunk.own + rows_ + point * row_stride_ + row;
      const float* panels = chunk.own + panels_ + point * panel_stride_;
      auto* sums = reinterpret_cast<uint32_t*>(chunk.own + sums_ + point * kSumStride);
      for (int64_t column = 0; column < channels; column += kernels_.width) {
        kernels_.multiply({.a = {.data = reinterpret_cast<const std::byte*>(left),
                                 .stride = kWordBytes,
                                 .runs = std::span(word_offsets_).first(chunk.words())},
                           .rows = rows,
                           .words = 1,
                           .b = reinterpret_cast<const std::byte*>(panels + column * chunk.words()),
                           .columns = std::min(kernels_.width, channels - column),
                           .first = kZeros,
                           .sums = sums + column,
                           .stride = kBlock});
      }
    }
  }

  void join_shares(float* taps, BFloat16* weight) const {
    constexpr int64_t kLeastFloats = 8 << 10;
    const int64_t grain = divide_up(kLeastFloats, shares_ * kTapFloats);
    parallel_for(blocks_ * output_.channels, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* total = taps + i * kTapFloats;
        for (int64_t share = 1; share < shares_; ++share) {
          floats_.add(total + share * share_floats_, kTapFloats, total);
        }
        store_windows(total, i / output_.channels, i % output_.channels, weight);
      }
    });
  }

  void store_windows(const float* taps, int64_t block, int64_t filter, BFloat16* weight) const {
    alignas(kLineBytes) uint32_t words[kTapFloats];
    transforms_.round_windows(taps, channels_in(block), words);
    BFloat16* windows = weight + (filter * input_.channels + block * kBlock) * kTaps;
    floats_.transpose({reinterpret_cast<const float*>(words), kTaps, kBlock, channels_in(block) / 2,
                       reinterpret_cast<float*>(windows), kTaps});
  }

  const DotKernels& kernels_;
  const TileKernels& floats_ = tile_kernels();
  const BFloat16Transforms& transforms_ = bfloat16_transforms();
  TileGrid input_;
  TileGrid output_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t share_floats_;
  int64_t groups_;
  int64_t shares_;
  int64_t chunk_;
  std::vector<int64_t> word_offsets_;
  // Between points.
  int64_t row_stride_;
  int64_t panel_stride_;
  // In a thread's part of the scratch.
  int64_t rows_;
  int64_t panels_;
  int64_t sums_;
  int64_t own_size_;
  ScratchLayout scratch_;
  int64_t taps_;
};

}  // namespace

std::unique_ptr<Kernel> winograd_weight_gradient(const ConvolutionProblem& problem,
                                                 const DotKernels& kernels) {
  return std::make_unique<WinogradWeightGradient>(problem, kernels);
}

}  // namespace glueball::cpu

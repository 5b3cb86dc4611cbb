// The weight gradient of a bfloat16 convolution. Its depth is the pixels of the output, and a word
// holds the same place on two of its lines. The lines of the image that those meet are interleaved
// likewise, a few channels at a time, and read through tables as the left operand: a row for each
// channel and tap. So no window is written out, and nothing is turned round until the end.
//
// A task takes some blocks of channels and a share of the pixels, a chunk of those at a time.
#include <algorithm>
#include <numeric>

#include "core/thread_pool.h"
#include "cpu/products/convolution.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/window_pairs.h"
#include "cpu/products/product.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kMostWords = 256;  // in a chunk
constexpr int64_t kSlabRows = 24 * kDotRows;

int64_t even_part(int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); }

// The pixels of an image's line that so many neighbouring windows cover.
int64_t cover(const ConvolutionAxis& axis, int64_t windows) {
  return (windows - 1) * axis.stride + (axis.window - 1) * axis.dilation + 1;
}

class WeightGradientKernel final : public Kernel {
 public:
  WeightGradientKernel(const ConvolutionProblem& problem, const DotKernels& kernels)
      : problem_(problem),
        kernels_(kernels),
        lines_(problem.batch * problem.axes[0].output * problem.axes[1].output),
        chunk_pixels_(even_part(along().output, kMostWords)),
        chunk_pairs_(even_part(divide_up(lines_, 2), kMostWords / chunk_pixels_)),
        spans_(divide_up(along().output, chunk_pixels_)),
        chunks_(spans_ * divide_up(lines_, 2 * chunk_pairs_)),
        block_(std::min(problem.group_channels(), (problem.taps() < 3 ? 3 : 1) * kLineFloats)),
        blocks_(divide_up(problem.group_channels(), block_)),
        rows_(problem.group_channels() * problem.taps()),
        strips_(divide_up(problem.group_filters(), kWidestDots)),
        line_words_(cover(along(), chunk_pixels_) * block_),
        share_floats_(problem.groups * strips_ * rows_ * kWidestDots) {
    divide_work();
    const int64_t window_lines = problem.taps() / along().window;
    row_offsets_ = list({{block_, kWordBytes},
                         {window_lines, line_words_ * kWordBytes},
                         {along().window, along().dilation * block_ * kWordBytes}});
    word_offsets_ = list({{chunk_pairs_, window_lines * line_words_ * kWordBytes},
                          {chunk_pixels_, along().stride * block_ * kWordBytes}});
    ScratchLayout own;
    own.reserve(chunk_pairs_ * window_lines * line_words_ + kLineFloats);
    panels_ = own.reserve(chunk_pairs_ * chunk_pixels_ * strips_ * kWidestDots);
    own_size_ = static_cast<int64_t>(own.bytes() / sizeof(float));
    scratch_.reserve(thread_count() * own_size_);
    totals_ = scratch_.reserve(chunks_ > 1 ? shares_ * share_floats_ : 0);
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flush;
    auto* scratch = static_cast<float*>(arguments.scratch);
    parallel_tasks(shares_ * teams_, [&](int64_t task, int thread) {
      const int64_t share = task / teams_;
      const int64_t begin = chunks_ * share / shares_;
      const int64_t end = chunks_ * (share + 1) / shares_;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t line = i / spans_ * 2 * chunk_pairs_;
        const int64_t x = i % spans_ * chunk_pixels_;
        add_chunk(arguments, task % teams_,
                  {.line = line,
                   .pairs = std::min(chunk_pairs_, divide_up(lines_ - line, 2)),
                   .x = x,
                   .pixels = std::min(chunk_pixels_, along().output - x),
                   .follows_another = i > begin,
                   .is_final = shares_ == 1 && i + 1 == end,
                   .own = reinterpret_cast<uint32_t*>(scratch + thread * own_size_),
                   .totals = scratch + totals_ + share * share_floats_});
      }
    });
    if (shares_ > 1) join_shares(scratch + totals_, arguments.output<BFloat16>());
  }

 private:
  struct Chunk {
    int64_t line;  // of the output, through the batch
    int64_t pairs;
    int64_t x;
    int64_t pixels;
    bool follows_another;
    bool is_final;
    uint32_t* own;  // the thread's scratch
    float* totals;  // the share's

    int64_t words() const { return pairs * pixels; }
  };
  // Some rows of sums, for up to `kWidestDots` filters of one group.
  struct Slab {
    int64_t group;
    int64_t strip;
    int64_t row;
    int64_t rows;
  };

  static std::vector<int64_t> list(const Walk& walk) {
    std::vector<int64_t> offsets(walk.size());
    walk.list(0, walk.size(), offsets.data());
    return offsets;
  }

  const ConvolutionAxis& along() const { return problem_.axes[2]; }
  int64_t filters_in(int64_t strip) const {
    return std::min(kWidestDots, problem_.group_filters() - strip * kWidestDots);
  }
  int64_t offset_of(const Slab& slab) const {
    return ((slab.group * strips_ + slab.strip) * rows_ + slab.row) * kWidestDots;
  }

  // Every team interleaves the gradient again, and every share has totals of its own.
  void divide_work() {
    const int64_t threads = std::min<int64_t>(
        thread_count(), task_count_for(lines_ * along().output * rows_ * problem_.filters / 2));
    const int64_t items = problem_.groups * blocks_;
    const bool is_deep = chunks_ >= 4 * threads && lines_ * along().output > rows_;
    teams_ = is_deep ? 1 : std::min(items, threads);
    shares_ = std::min(chunks_, threads / teams_);
  }

  void add_chunk(const KernelArguments& arguments, int64_t team, const Chunk& chunk) const {
    const int64_t items = problem_.groups * blocks_;
    const int64_t first = items * team / teams_;
    for (int64_t item = first; item < items * (team + 1) / teams_; ++item) {
      const int64_t group = item / blocks_;
      const int64_t channel = item % blocks_ * block_;
      const int64_t channels = std::min(block_, problem_.group_channels() - channel);
      if (item == first || channel == 0) make_panels(arguments.input<BFloat16>(1), group, chunk);
      make_rows(arguments.input<BFloat16>(0) + group * problem_.group_channels() + channel,
                channels, chunk);
      const int64_t rows = channels * problem_.taps();
      for (int64_t strip = 0; strip < strips_; ++strip) {
        for (int64_t row = 0, step = 0; row < rows; row += step) {
          step = rows - row <= kMostRows ? rows - row : kSlabRows;
          add_slab({group, strip, channel * problem_.taps() + row, step}, &row_offsets_[row], chunk,
                   arguments.output<BFloat16>());
        }
      }
    }
  }

  void make_panels(const BFloat16* gradient, int64_t group, const Chunk& chunk) const {
    const int64_t width = kernels_.width;
    const int64_t filters = problem_.group_filters();
    for (int64_t pair = 0; pair < chunk.pairs; ++pair) {
      const int64_t line = chunk.line + 2 * pair;
      for (int64_t column = 0; column < filters; column += width) {
        const BFloat16* low = gradient + (line * along().output + chunk.x) * problem_.filters +
                              group * filters + column;
        pairs_.interleave(
            {low, line + 1 < lines_ ? low + along().output * problem_.filters : nullptr,
             chunk.pixels, problem_.filters, std::min(width, filters - column),
             chunk.own + panels_ + column * chunk.words() + pair * chunk.pixels * width, width});
      }
    }
  }

  // The line of the image that a line of the output meets at these taps, or null.
  const BFloat16* source_line(const BFloat16* images, int64_t line, int64_t deep_tap,
                              int64_t down_tap) const {
    const auto& [deep, down, across] = problem_.axes;
    const int64_t plane = line / down.output;
    const int64_t z = deep.source(plane % deep.output, deep_tap);
    const int64_t y = down.source(line % down.output, down_tap);
    if (line >= lines_ || !deep.holds(z) || !down.holds(y)) return nullptr;
    const int64_t source = (plane / deep.output * deep.input + z) * down.input + y;
    return images + source * across.input * problem_.channels;
  }

  // From left to right, since each run of pixels may spoil what follows it.
  void make_rows(const BFloat16* images, int64_t channels, const Chunk& chunk) const {
    const int64_t start = along().source(chunk.x, 0);
    const int64_t end = cover(along(), chunk.pixels);
    const int64_t left = std::clamp<int64_t>(-start, 0, end);
    const int64_t right = std::clamp(along().input - start, left, end);
    if (left < right) images += (start + left) * problem_.channels;
    uint32_t* words = chunk.own;
    for (int64_t line = chunk.line; line < chunk.line + 2 * chunk.pairs; line += 2) {
      for (int64_t i = 0; i < problem_.axes[0].window; ++i) {
        for (int64_t j = 0; j < problem_.axes[1].window; ++j, words += line_words_) {
          std::fill_n(words, left * block_, 0);
          pairs_.interleave({source_line(images, line, i, j), source_line(images, line + 1, i, j),
                             right - left, problem_.channels, channels, words + left * block_,
                             block_});
          std::fill(words + right * block_, words + end * block_, 0);
        }
      }
    }
  }

  void add_slab(const Slab& slab, const int64_t* row_offsets, const Chunk& chunk,
                BFloat16* weight) const {
    alignas(kLineBytes) static constexpr uint32_t kZeros[kWidestDots] = {};
    alignas(kLineBytes) float room[kMostRows * kWidestDots];
    float* totals = chunk.totals + (chunks_ > 1 ? offset_of(slab) : 0);
    float* sums = chunk.follows_another || chunk.is_final ? room : totals;
    const int64_t filters = filters_in(slab.strip);
    for (int64_t column = 0; column < filters; column += kernels_.width) {
      const uint32_t* panel =
          chunk.own + panels_ + (slab.strip * kWidestDots + column) * chunk.words();
      kernels_.multiply({.a = {.data = reinterpret_cast<const std::byte*>(chunk.own),
                               .offsets = row_offsets,
                               .runs = std::span(word_offsets_).first(chunk.words())},
                         .rows = slab.rows,
                         .words = 1,
                         .b = reinterpret_cast<const std::byte*>(panel),
                         .columns = std::min(kernels_.width, filters - column),
                         .first = kZeros,
                         .sums = reinterpret_cast<uint32_t*>(sums) + column,
                         .stride = kWidestDots});
    }
    if (chunk.follows_another) floats_.add(room, slab.rows * kWidestDots, totals);
    if (chunk.is_final) store(chunk.follows_another ? totals : room, slab, weight);
  }

  void join_shares(float* totals, BFloat16* weight) const {
    const int64_t slabs = divide_up(rows_, kSlabRows);
    parallel_tasks(problem_.groups * strips_ * slabs, [&](int64_t task, int /*thread*/) {
      const int64_t row = task % slabs * kSlabRows;
      const Slab slab{task / slabs / strips_, task / slabs % strips_, row,
                      std::min(kSlabRows, rows_ - row)};
      float* sums = totals + offset_of(slab);
      for (int64_t share = 1; share < shares_; ++share) {
        floats_.add(sums + share * share_floats_, slab.rows * kWidestDots, sums);
      }
      store(sums, slab, weight);
    });
  }

  void store(const float* sums, const Slab& slab, BFloat16* weight) const {
    alignas(kLineBytes) float turned[kLineFloats * kMostRows];
    const int64_t filters = filters_in(slab.strip);
    weight += (slab.group * problem_.group_filters() + slab.strip * kWidestDots) * rows_ + slab.row;
    for (int64_t first = 0; first < filters; first += kLineFloats) {
      const int64_t count = std::min(kLineFloats, filters - first);
      floats_.transpose({sums + first, slab.rows, kWidestDots, count, turned, kMostRows});
      for (int64_t i = 0; i < count; ++i) {
        pairs_.round(turned + i * kMostRows, slab.rows, weight + (first + i) * rows_);
      }
    }
  }

  static constexpr int64_t kMostRows = kSlabRows + kLineFloats;  // so that no slab is tiny

  ConvolutionProblem problem_;
  const DotKernels& kernels_;
  const TileKernels& floats_ = tile_kernels();
  const PairFunctions& pairs_ = pair_functions();
  int64_t lines_;
  int64_t chunk_pixels_;
  int64_t chunk_pairs_;
  int64_t spans_;  // of chunks along a line
  int64_t chunks_;
  int64_t block_;   // of channels
  int64_t blocks_;  // these three are of a group
  int64_t rows_;
  int64_t strips_;
  int64_t line_words_;
  int64_t share_floats_;
  int64_t teams_ = 1;
  int64_t shares_ = 1;
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> word_offsets_;
  int64_t panels_;  // in a thread's part of the scratch, after the rows
  int64_t own_size_;
  ScratchLayout scratch_;
  int64_t totals_;
};

}  // namespace

bool suits_dot_weight_gradient(const ConvolutionProblem& problem) {
  constexpr int64_t kMostPixels = 16 * kMostWords;
  return cover(problem.axes[2], kMostWords) <= kMostPixels;
}

std::unique_ptr<Kernel> dot_weight_gradient(const ConvolutionProblem& problem,
                                            const DotKernels& kernels) {
  return std::make_unique<WeightGradientKernel>(problem, kernels);
}

}  // namespace glueball::cpu

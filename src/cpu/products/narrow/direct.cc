// Convolutions as matrix products, with a row for each window and a depth of [tap][channel]. The
// windows are read from a `Canvas`, or else written out a block at a time.
#include "core/check.h"
#include "core/gaps.h"
#include "core/specs/quantization.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/canvas.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/narrow/placement.h"
#include "cpu/products/narrow/window_pairs.h"

namespace glueball::cpu {
namespace {

// A pointwise problem's pixels are all one line.
ConvolutionProblem with_long_lines(ConvolutionProblem problem) {
  if (is_pointwise(problem)) {
    const int64_t pixels = std::exchange(problem.batch, 1) * problem.input_pixels();
    problem.axes = {{{}, {}, {pixels, pixels}}};
  }
  return problem;
}

class DirectKernel final : public DotProduct, public TakesGaps {
 public:
  static std::unique_ptr<Kernel> make(const ConvolutionProblem& given, const KernelRequest& request,
                                      const DotKernels& kernels) {
    const ConvolutionProblem problem = with_long_lines(as_forward(given));
    const DType dtype = request.input(0).dtype;
    const Bundles bundles(problem, dtype);
    const int64_t windows = problem.batch * problem.output_pixels();
    std::optional<Canvas> canvas =
        Canvas::choose(problem, bundles, kernels, dtype, std::min(windows, kMostSharedRows));
    const int64_t depth =
        canvas ? std::ssize(canvas->runs()) * canvas->run_words() * kernels.word_elements
               : problem.taps() * bundles.channels;
    return std::make_unique<DirectKernel>(
        problem, request, kernels, bundles, std::move(canvas),
        Division::Extents{bundles.count, windows, bundles.filters, depth}, given.is_backward());
  }

  DirectKernel(const ConvolutionProblem& problem, const KernelRequest& request,
               const DotKernels& kernels, const Bundles& bundles, std::optional<Canvas> canvas,
               Division::Extents extents, bool is_reversed)
      : DotProduct(problem.epilogue, request, kernels, extents,
                   {bundles.filters, problem.target_pitch(), bundles.filters}, !canvas),
        problem_(problem),
        bundles_(bundles),
        canvas_(std::move(canvas)),
        is_reversed_(is_reversed),
        element_bytes_(static_cast<int64_t>(size_of(request.input(0).dtype))),
        pixel_bytes_(problem.source_pitch() * element_bytes_),
        run_taps_(bundles.count == 1 && problem.input_gap == 0 && across().dilation == 1
                      ? across().window
                      : 1) {
    // Each run of a canvas starts a word.
    const int64_t taps = canvas_ ? canvas_->run_taps() : problem.taps();
    const int64_t gap = extents.depth / (problem.taps() / taps) - taps * bundles.channels;
    for (int64_t tap = 0; tap < problem.taps(); ++tap) {
      tap_places_.push_back(tap * bundles.channels + tap / taps * gap);
    }
    std::optional<std::string> format;
    if (problem.has_constant_weight) {
      format = text(", {} groups in {}, {} words{}", problem.groups, bundles.count,
                    kernels.words(extents.depth), is_reversed ? ", reversed" : "");
    }
    declare_product(format, canvas_ ? canvas_->bytes(most_rows()) : most_rows() * row_bytes_);
  }

  bool reads_gaps(size_t input) const override { return input == 0 && !is_reversed_; }
  bool writes_gaps() const override { return !is_reversed_ && !problem_.epilogue.has_residual; }

  Placement placement(const Packing& /*packing*/) const override {
    if (is_reversed_ || bundles_.groups_in_each != 1) return {};
    const std::vector<int64_t> depths = depth_places(kernels_, extents_.depth);
    std::vector<int64_t> in_filter;
    for (int64_t channel = 0; channel < bundles_.channels; ++channel) {
      for (const int64_t tap : tap_places_) in_filter.push_back(depths[tap + channel]);
    }
    return {column_places(kernels_, extents_.items, extents_.columns, extents_.depth), in_filter};
  }

 private:
  // Windows that follow one another on a line of the output.
  struct Stretch {
    const std::byte* image;  // at the bundle's first channel
    const std::byte* end;
    int64_t z;
    int64_t y;
    int64_t x;
    int64_t count;
  };

  const ConvolutionAxis& across() const { return problem_.axes[2]; }

  void pack_panel(const std::byte* weight, int64_t item, int64_t column, int64_t columns,
                  std::byte* panel) const override {
    if (is_reversed_) return pack_reversed(weight, item, column, columns, panel);
    const int64_t taps = problem_.taps();
    const int64_t channels = problem_.group_channels();
    const int64_t bytes = element_bytes_;
    const int64_t filter_bytes = channels * taps * bytes;
    const std::byte* filters = weight + (item * bundles_.filters + column) * filter_bytes;
    if (taps == 1 && bundles_.groups_in_each == 1) {
      return packer_.pack(
          {filters, columns, channels, filter_bytes, bytes, filters + columns * filter_bytes},
          panel);
    }
    if (pairs_) {
      auto* words = reinterpret_cast<uint32_t*>(panel);
      std::fill_n(words, kernels_.width, 0);
      return pairs_->write_panel(weight, {item, 0, pairs_->pairs(), column, columns},
                                 kernels_.width, words + kernels_.width);
    }
    packer_.pack_elements(panel, [&, places = tap_places_.data()](const auto& put) {
      const std::byte* element = filters;
      for (int64_t j = 0; j < columns; ++j) {
        const int64_t first = (column + j) / problem_.group_filters() * channels;
        for (int64_t channel = first; channel < first + channels; ++channel) {
          for (int64_t tap = 0; tap < taps; ++tap, element += bytes) {
            put(places[tap] + channel, j, element);
          }
        }
      }
    });
  }

  void pack_reversed(const std::byte* weight, int64_t group, int64_t column, int64_t columns,
                     std::byte* panel) const {
    const int64_t taps = problem_.taps();
    const int64_t channels = problem_.group_channels();
    const int64_t bytes = element_bytes_;
    const int64_t channel_bytes = problem_.group_filters() * taps * bytes;
    const std::byte* first = weight + group * channels * channel_bytes + column * taps * bytes;
    if (taps == 1) {
      const std::byte* end = weight + problem_.channels * channel_bytes;
      return packer_.pack({first, columns, channels, bytes, channel_bytes, end}, panel);
    }
    packer_.pack_elements(panel, [&](const auto& put) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const std::byte* element = first + channel * channel_bytes;
        for (int64_t j = 0; j < columns; ++j) {
          for (int64_t tap = taps - 1; tap >= 0; --tap, element += bytes) {
            put(tap * channels + channel, j, element);
          }
        }
      }
    });
  }

  DotRows find_rows(const Operands& operands, const Division::Piece& piece, std::byte* workspace,
                    bool has_them) const override {
    const std::byte* channels = operands.left + piece.item * bundles_.channels * element_bytes_;
    if (!canvas_) {
      if (!has_them) write_rows(channels, operands.left_end, piece, workspace);
      return {workspace, row_bytes_};
    }
    // A pointwise problem's rows need no table.
    if (is_pointwise(problem_)) return {channels + piece.row * pixel_bytes_, pixel_bytes_};
    if (!has_them) canvas_->paint(channels, operands.left_end, piece.row, piece.rows, workspace);
    return canvas_->rows(channels, piece.rows, workspace);
  }

  // A ring is only for a pointwise problem.
  void compute_band(const Operands& operands, const Band& band,
                    std::byte* workspace) const override {
    const int64_t line = is_pointwise(problem_) ? band.line % band.source_lines : band.line;
    compute_rows(operands, line * band.width, band.lines * band.width, band.target, workspace);
  }

  void write_rows(const std::byte* channels, const std::byte* end, const Division::Piece& piece,
                  std::byte* rows) const {
    const auto& [deep, down, along] = problem_.axes;
    for (int64_t done = 0; done < piece.rows;) {
      const int64_t line = (piece.row + done) / along.output;
      const int64_t x = (piece.row + done) % along.output;
      const int64_t plane = line / down.output;
      const Stretch stretch{channels + plane / deep.output * problem_.input_pixels() * pixel_bytes_,
                            end,
                            plane % deep.output,
                            line % down.output,
                            x,
                            std::min(piece.rows - done, along.output - x)};
      write_windows(stretch, rows + done * row_bytes_);
      done += stretch.count;
    }
    // The rest of the last word meets zeros, which only a NaN survives.
    if (kernels_.left == DType::kBFloat16 && extents_.depth % kernels_.word_elements != 0) {
      write_zeros(piece.rows, 1, rows + extents_.depth * kernels_.left_bytes());
    }
  }

  void write_zeros(int64_t rows, int64_t elements, std::byte* target) const {
    words_.copy({nullptr, rows, elements}, target, row_bytes_);
  }

  // From the first tap to the last, since each copy may spoil what follows it.
  void write_windows(const Stretch& stretch, std::byte* target) const {
    const auto& [deep, down, along] = problem_.axes;
    const int64_t tap_bytes = bundles_.channels * kernels_.left_bytes();
    for (int64_t i = 0; i < deep.window; ++i) {
      for (int64_t j = 0; j < down.window; ++j, target += along.window * tap_bytes) {
        const int64_t z = deep.source(stretch.z, i);
        const int64_t y = down.source(stretch.y, j);
        if (!deep.holds(z) || !down.holds(y)) {
          write_zeros(stretch.count, along.window * bundles_.channels, target);
          continue;
        }
        const std::byte* line = stretch.image + (z * down.input + y) * along.input * pixel_bytes_;
        for (int64_t tap = 0; tap < along.window; tap += run_taps_) {
          write_runs(stretch, line, tap, target + tap * tap_bytes);
        }
      }
    }
  }

  // For each window, the `run_taps_` pixels of `line` from this tap on.
  void write_runs(const Stretch& stretch, const std::byte* line, int64_t tap,
                  std::byte* target) const {
    const int64_t channels = bundles_.channels;
    const int64_t tap_bytes = channels * kernels_.left_bytes();
    const int64_t stride = across().stride;
    const int64_t start = across().source(stretch.x, tap);
    const auto copy = [&](int64_t x, int64_t windows, int64_t taps, std::byte* to) {
      words_.copy({line + x * pixel_bytes_, windows, taps * channels, stride * pixel_bytes_,
                   element_bytes_, stretch.end},
                  to, row_bytes_);
    };
    const auto write_at_edge = [&](int64_t window) {
      const int64_t x = start + window * stride;
      const int64_t first = std::clamp<int64_t>(-x, 0, run_taps_);
      const int64_t end = std::clamp(across().input - x, first, run_taps_);
      std::byte* row = target + window * row_bytes_;
      if (first > 0) write_zeros(1, first * channels, row);
      if (first < end) copy(x + first, 1, end - first, row + first * tap_bytes);
      if (end < run_taps_) write_zeros(1, (run_taps_ - end) * channels, row + end * tap_bytes);
    };
    int64_t first = 0;
    int64_t end = stretch.count;
    while (first < end && start + first * stride < 0) write_at_edge(first++);
    while (first < end && start + (end - 1) * stride + run_taps_ > across().input) {
      write_at_edge(--end);
    }
    if (first < end) {
      copy(start + first * stride, end - first, run_taps_, target + first * row_bytes_);
    }
  }

  ConvolutionProblem problem_;
  Bundles bundles_;
  std::optional<Canvas> canvas_;
  SmallVector<int64_t, 9> tap_places_;  // in the depth
  bool is_reversed_;                    // whether the weight is that of the opposite direction
  std::optional<WindowPairs> pairs_ = WindowPairs::of(problem_, kernels_.left);
  int64_t element_bytes_;
  int64_t pixel_bytes_;
  int64_t run_taps_;  // how many lie side by side in the image
};

}  // namespace

ConvolutionProblem as_forward(ConvolutionProblem problem) {
  if (!problem.is_backward()) return problem;
  problem.pass = ConvolutionPass::kForward;
  std::swap(problem.channels, problem.filters);
  for (ConvolutionAxis& axis : problem.axes) {
    std::swap(axis.input, axis.output);
    axis.padding = (axis.window - 1) * axis.dilation - axis.padding;
  }
  return problem;
}

bool is_pointwise(const ConvolutionProblem& problem) {
  return std::all_of(problem.axes.begin(), problem.axes.end(), [](const ConvolutionAxis& axis) {
    return axis.window == 1 && axis.stride == 1 && axis.padding == 0;
  });
}

Bundles::Bundles(const ConvolutionProblem& problem, DType dtype) {
  constexpr int64_t kEnoughFilters = 16;
  const int64_t most = is_code(dtype) ? kEnoughFilters / problem.group_filters() : 1;
  for (int64_t groups = 2; groups <= most; ++groups) {
    if (problem.groups % groups == 0) groups_in_each = groups;
  }
  count = problem.groups / groups_in_each;
  channels = problem.channels / count;
  filters = problem.filters / count;
}

std::unique_ptr<Kernel> dot_convolution(const ConvolutionProblem& problem,
                                        const KernelRequest& request, const DotKernels& kernels) {
  return DirectKernel::make(problem, request, kernels);
}

}  // namespace glueball::cpu

// Runs an inverted residual block depth first. The wide images inside it never exist: each thread
// keeps just the three lines that the depthwise window needs, and one line of that window's
// results.
#include "core/specs/inverted_residual.h"

#include <vector>

#include "core/check.h"
#include "core/thread_pool.h"
#include "cpu/products/convolution.h"
#include "cpu/products/depthwise_lines.h"
#include "cpu/products/product.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

class InvertedResidualKernel final : public Kernel {
 public:
  InvertedResidualKernel(const spec::InvertedResidual& spec, const KernelRequest& request) {
    Shape image = request.input(0).shape;
    size_t input = 1;
    for (size_t i = 0; i < stages_.size(); ++i) {
      Stage& stage = stages_[i];
      stage.problem = make_problem(ConvolutionPass::kForward, spec.stages[i].geometry, image,
                                   request.input(input).shape);
      stage.problem.epilogue = spec.stages[i].epilogue;
      stage.weight_input = input;
      image = {image[0], stage.problem.filters, stage.problem.axes[1].output,
               stage.problem.axes[2].output};
      const int64_t floats =
          i == kDepthwise ? 9 * wide_stride()
                          : stage.problem.channels * kernels_.packed_columns(stage.problem.filters);
      if (request.is_constant(input)) {
        packings_.push_back({input, floats * sizeof(float),
                             text("inverted residual stage {}, {} lanes", i, kernels_.lanes)});
      } else {
        stage.packed_in_scratch = scratch_.reserve(floats);
      }
      input += 1 + stage.problem.epilogue.input_count();
    }

    const int64_t pixels = std::max(across().input, across().output);
    input_pixels_ = multiples(pixels, stages_[kExpand].problem.channels);
    wide_pixels_ = multiples(pixels, wide_stride());
    output_pixels_ = multiples(pixels, stages_[kProject].problem.filters);
    depths_ = multiples(std::max(stages_[kExpand].problem.channels, wide_channels()), 1);
    line_floats_ = staggered(pixels * wide_stride());
    lines_ = scratch_.reserve(thread_count() * 4 * line_floats_);
    last_lines_ = scratch_.reserve(ThreadNotes::floats());
  }

  size_t scratch_bytes() const override { return scratch_.bytes(); }
  std::span<const Packing> packings() const override { return packings_; }
  void pack(const Packing& packing, const void* input, void* packed) const override {
    for (const Stage& stage : stages_) {
      if (stage.weight_input != packing.input) continue;
      pack_weight(stage, static_cast<const float*>(input), static_cast<float*>(packed));
    }
  }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flush;
    auto* scratch = static_cast<float*>(arguments.scratch);
    Operands operands{arguments.input<float>(0), arguments.output<float>()};
    for (size_t i = 0; i < stages_.size(); ++i) {
      const Stage& stage = stages_[i];
      operands.weights[i] = arguments.input<float>(stage.weight_input);
      operands.epilogues[i] =
          FloatEpilogue::of(stage.problem.epilogue, arguments, stage.weight_input + 1);
      if (stage.packed_in_scratch) {
        float* packed = scratch + *stage.packed_in_scratch;
        pack_weight(stage, std::exchange(operands.weights[i], packed), packed);
      }
    }

    // A thread mostly gets consecutive lines, and then goes on with the wide lines that it has.
    const ThreadNotes last_lines(scratch + last_lines_);
    parallel_tasks(stages_[kExpand].problem.batch * down().output, [&](int64_t line, int thread) {
      const int64_t last = last_lines.exchange(thread, line);
      make_line(operands, line, last, scratch + lines_ + thread * 4 * line_floats_);
    });
  }

 private:
  enum StageName : size_t { kExpand, kDepthwise, kProject };
  struct Stage {
    ConvolutionProblem problem;
    size_t weight_input = 0;
    std::optional<int64_t> packed_in_scratch;
  };
  struct Operands {
    const float* input;
    float* output;
    std::array<const float*, 3> weights{};
    std::array<FloatEpilogue, 3> epilogues{};
  };

  const ConvolutionAxis& down() const { return stages_[kDepthwise].problem.axes[1]; }
  const ConvolutionAxis& across() const { return stages_[kDepthwise].problem.axes[2]; }
  int64_t wide_channels() const { return stages_[kExpand].problem.filters; }
  int64_t wide_stride() const { return staggered(wide_channels()); }

  void pack_weight(const Stage& stage, const float* weight, float* packed) const {
    const ConvolutionProblem& problem = stage.problem;
    if (problem.taps() > 1)
      return kernels_.transpose({weight, problem.filters, 9, 9, packed, wide_stride()});
    pack_panels(kernels_, {weight, 1, problem.channels}, problem.channels, problem.filters, packed);
  }

  // `line` says where the pixels are and go, and has their epilogue.
  void mix_channels(const ConvolutionProblem& problem, const float* weight,
                    const PanelProduct& line) const {
    PanelProduct panel = line;
    panel.rows = problem.axes[2].output;
    panel.depth = problem.channels;
    panel.a_depths = depths_.data();
    panel.b_stride = kernels_.panel_width(problem.filters);
    for (int64_t filter = 0; filter < problem.filters; filter += panel.b_stride) {
      panel.columns = std::min(panel.b_stride, problem.filters - filter);
      panel.b = weight + filter * problem.channels;
      panel.c = line.c + filter;
      panel.epilogue = line.epilogue.at(filter, filter);
      kernels_.multiply(panel);
    }
  }

  // Lines are numbered through the batch. `buffer` holds what the line `last` left in it.
  void make_line(const Operands& operands, int64_t line, int64_t last, float* buffer) const {
    const int64_t item = line / down().output;
    const int64_t top = down().source(line % down().output, 0);
    const bool follows = last >= 0 && last / down().output == item;
    const int64_t last_top = follows ? down().source(last % down().output, 0) : top - 3;

    float* filtered = buffer + 3 * line_floats_;
    Line3x3 window{{},
                   across().input,
                   wide_stride(),
                   across().stride,
                   across().padding,
                   operands.weights[kDepthwise],
                   wide_stride(),
                   filtered,
                   across().output,
                   wide_stride(),
                   wide_channels()};
    const ConvolutionProblem& expand = stages_[kExpand].problem;
    const int64_t input_floats = across().input * expand.channels;
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + 3, down().input); ++y) {
      float* wide = buffer + y % 3 * line_floats_;
      window.sources[y - top] = wide;
      if (y >= last_top && y < last_top + 3) continue;
      const float* pixels = operands.input + (item * down().input + y) * input_floats;
      mix_channels(expand, operands.weights[kExpand],
                   {.a = pixels,
                    .a_rows = input_pixels_.data(),
                    .c = wide,
                    .c_rows = wide_pixels_.data(),
                    .epilogue = operands.epilogues[kExpand]});
    }
    depthwise_.convolve_3x3(window, operands.epilogues[kDepthwise]);

    const ConvolutionProblem& project = stages_[kProject].problem;
    const int64_t offset = line * across().output * project.filters;
    mix_channels(project, operands.weights[kProject],
                 {.a = filtered,
                  .a_rows = wide_pixels_.data(),
                  .c = operands.output + offset,
                  .c_rows = output_pixels_.data(),
                  .epilogue = operands.epilogues[kProject].at(0, offset)});
  }

  const TileKernels& kernels_ = tile_kernels();
  const DepthwiseLines& depthwise_ = depthwise_lines();
  std::array<Stage, 3> stages_;
  std::vector<Packing> packings_;
  std::vector<int64_t> input_pixels_;
  std::vector<int64_t> wide_pixels_;
  std::vector<int64_t> output_pixels_;
  std::vector<int64_t> depths_;
  int64_t line_floats_;
  ScratchLayout scratch_;
  int64_t lines_;
  int64_t last_lines_;
};

std::unique_ptr<Kernel> prepare_inverted_residual(const spec::InvertedResidual& spec,
                                                  const KernelRequest& request) {
  return std::make_unique<InvertedResidualKernel>(spec, request);
}

const Registration<spec::InvertedResidual> kInvertedResidual(prepare_inverted_residual,
                                                             float32_only);

}  // namespace
}  // namespace glueball::cpu

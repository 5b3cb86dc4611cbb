// The weight gradient of a bfloat16 convolution: the transposed output gradient times a matrix with
// a row for each window. The rows are taken a slab at a time, which bounds the scratch and keeps
// panels in the cache. Sums stay float32 until the last slab is in.
#include <algorithm>
#include <cstring>

#include "core/element_types.h"
#include "core/specs/elementwise.h"
#include "core/thread_pool.h"
#include "cpu/products/narrow/algorithms.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kSlabRows = 512;
constexpr int64_t kAlignment = 64;

class WeightGradientKernel final : public Kernel {
 public:
  WeightGradientKernel(const ConvolutionProblem& problem, const DotKernels& kernels)
      : problem_(problem),
        rows_(problem.batch * problem.output_pixels()),
        first_rows_((rows_ - 1) % kSlabRows + 1),
        columns_(problem.taps() * problem.group_channels()),
        is_image_ready_(is_pointwise(problem)),
        sums_bytes_(aligned<float>(problem.filters * columns_)),
        windows_bytes_(is_image_ready_ ? 0
                                       : aligned<BFloat16>(std::min(rows_, kSlabRows) *
                                                           problem.groups * columns_)),
        first_product_(prepare_product(first_rows_, false, kernels)),
        later_product_(rows_ > kSlabRows ? prepare_product(kSlabRows, true, kernels) : nullptr),
        rounding_(prepare_rounding()) {}

  void run(const KernelArguments& arguments) const override {
    const auto* image = arguments.input<BFloat16>(0);
    void* sums = arguments.scratch;
    std::byte* room = static_cast<std::byte*>(sums) + sums_bytes_;
    auto* windows = reinterpret_cast<BFloat16*>(room);
    void* scratch = room + windows_bytes_;
    for (int64_t row = 0, end = first_rows_; row < rows_; row = end, end += kSlabRows) {
      if (!is_image_ready_) write_windows(image, row, end, windows);
      const void* inputs[] = {arguments.input<BFloat16>(1) + row * problem_.filters,
                              is_image_ready_ ? image + row * problem_.channels : windows, sums};
      (row == 0 ? first_product_ : later_product_)->run({inputs, &sums, scratch});
    }
    const void* totals = sums;
    rounding_->run({&totals, arguments.outputs, scratch});
  }

  size_t scratch_bytes() const override {
    return sums_bytes_ + windows_bytes_ +
           std::max({first_product_->scratch_bytes(), rounding_->scratch_bytes(),
                     later_product_ ? later_product_->scratch_bytes() : 0});
  }

 private:
  template <class T>
  static size_t aligned(int64_t count) {
    return round_up(count * static_cast<int64_t>(sizeof(T)), kAlignment);
  }

  // One product for each group.
  std::unique_ptr<Kernel> prepare_product(int64_t rows, bool adds,
                                          const DotKernels& kernels) const {
    const int64_t groups = problem_.groups;
    const int64_t filters = problem_.group_filters();
    const Layout gradient = Layout::in_order({groups, filters, rows}, {2, 0, 1}, DType::kBFloat16);
    const Layout windows = Layout::in_order({groups, rows, columns_}, {1, 0, 2}, DType::kBFloat16);
    const Layout sums = Layout::row_major({groups, filters, columns_}, DType::kFloat32);
    const Layout* inputs[] = {&gradient, &windows, &sums};
    return dot_matmul({.has_residual = adds}, {{inputs, size_t{2} + adds}, {&sums, 1}}, kernels);
  }

  // Sums are [filter][tap][channel], and a weight is [filter][channel][tap].
  std::unique_ptr<Kernel> prepare_rounding() const {
    const Shape shape = {problem_.filters, problem_.group_channels(), problem_.taps()};
    const Layout sums = Layout::in_order(shape, {0, 2, 1}, DType::kFloat32);
    const Layout weight = Layout::row_major(shape, DType::kBFloat16);
    const Layout* input = &sums;
    const spec::Copy copy;
    return backend_for({})
        .find_kernel(spec_number<spec::Copy>())
        ->prepare(&copy, {{&input, 1}, {&weight, 1}});
  }

  void write_windows(const BFloat16* image, int64_t first, int64_t end, BFloat16* windows) const {
    constexpr int64_t kTaskElements = 32768;
    const int64_t length = problem_.groups * columns_;
    parallel_for(end - first, divide_up(kTaskElements, length), [&](int64_t begin, int64_t stop) {
      for (int64_t i = begin; i < stop; ++i) write_window(image, first + i, windows + i * length);
    });
  }

  // As [group][tap][channel].
  void write_window(const BFloat16* images, int64_t row, BFloat16* target) const {
    const auto& [deep, down, along] = problem_.axes;
    const int64_t line = row / along.output;
    const int64_t plane = line / down.output;
    const int64_t first_pixel = plane / deep.output * problem_.input_pixels();
    const int64_t channels = problem_.group_channels();
    for (int64_t i = 0; i < deep.window; ++i) {
      const int64_t z = deep.source(plane % deep.output, i);
      for (int64_t j = 0; j < down.window; ++j) {
        const int64_t y = down.source(line % down.output, j);
        for (int64_t k = 0; k < along.window; ++k, target += channels) {
          const int64_t x = along.source(row % along.output, k);
          const bool is_inside = deep.holds(z) && down.holds(y) && along.holds(x);
          const int64_t pixel =
              is_inside ? first_pixel + (z * down.input + y) * along.input + x : 0;
          write_tap(is_inside ? images + pixel * problem_.channels : nullptr, channels, target);
        }
      }
    }
  }

  // Null stands for the padding.
  void write_tap(const BFloat16* pixel, int64_t channels, BFloat16* target) const {
    const size_t bytes = channels * sizeof(BFloat16);
    for (int64_t group = 0; group < problem_.groups; ++group) {
      void* place = target + group * columns_;
      if (pixel == nullptr) {
        std::memset(place, 0, bytes);
      } else {
        std::memcpy(place, pixel + group * channels, bytes);
      }
    }
  }

  ConvolutionProblem problem_;
  int64_t rows_;
  int64_t first_rows_;  // so that all later slabs are full
  int64_t columns_;     // of a group
  bool is_image_ready_;
  size_t sums_bytes_;
  size_t windows_bytes_;
  std::unique_ptr<Kernel> first_product_;
  std::unique_ptr<Kernel> later_product_;
  std::unique_ptr<Kernel> rounding_;
};

}  // namespace

std::unique_ptr<Kernel> dot_weight_gradient(const ConvolutionProblem& problem,
                                            const DotKernels& kernels) {
  return std::make_unique<WeightGradientKernel>(problem, kernels);
}

}  // namespace glueball::cpu

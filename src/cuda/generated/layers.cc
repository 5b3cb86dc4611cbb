// Softmax, normalisation and pooling.
#include "core/specs/layers.h"

#include <algorithm>

#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

// The lines of a dense array along one axis.
struct Lines {
  Lines(const Layout& layout, int axis, double setting, Recipe& recipe) {
    const int64_t length = layout.shape[axis];
    const int64_t inner = length == 1 ? 1 : layout.strides[axis];
    const int64_t count = layout.size() / length;
    width = inner == 1 ? recipe.vector_width(size_of(layout.dtype), length) : 1;
    p = {count, length / width, divisor_of(inner), recipe.teams_for(count, length / width, inner),
         setting};
  }
  Grid grid() const { return Grid::for_teams(p.lines, p.teams); }

  int width;
  device::LineParameters p;
};

void add_softmax(Recipe& recipe, const char* name, const spec::Softmax& softmax,
                 const Layout& layout, Addresses addresses) {
  const Lines lines(layout, softmax.axis, softmax.scale, recipe);
  recipe.allow_overwriting(0);
  recipe.launch({"softmax.cuh", instance(name, layout.dtype, lines.width, softmax.logarithm)},
                lines.grid(), lines.p, std::move(addresses));
}

void write_softmax(const spec::Softmax& softmax, const KernelRequest& request, Recipe& recipe) {
  add_softmax(recipe, "softmax", softmax, request.output(), {input(0), output()});
}

void write_softmax_gradient(const spec::SoftmaxGradient& gradient, const KernelRequest& request,
                            Recipe& recipe) {
  add_softmax(recipe, "softmax_gradient", gradient.softmax, request.output(),
              {input(0), input(1), output()});
}

// A line has at most one block, so the longest are left to the reductions.
bool supports_softmax(const spec::Softmax& softmax, const KernelRequest& request) {
  constexpr int64_t kLongestLine = 1 << 18;
  return request.input(0).shape[softmax.axis] <= kLongestLine;
}

bool supports_softmax_gradient(const spec::SoftmaxGradient& gradient,
                               const KernelRequest& request) {
  return supports_softmax(gradient.softmax, request) &&
         request.input(0).dtype == request.input(1).dtype;
}

constexpr std::string_view kNorms = "norms.cuh";

// The data of a norm, as a matrix whose columns are the channels.
class Matrix {
 public:
  Matrix(const Layout& layout, int axis, double epsilon, Recipe& recipe)
      : recipe_(recipe),
        dtype_(layout.dtype),
        channels_(layout.shape[axis]),
        width_(recipe.vector_width(size_of(dtype_), channels_)) {
    const int64_t columns = channels_ / width_;
    const int spacing_bits = bits_for(std::min<int64_t>(columns, device::kWarpThreads));
    p_ = {layout.size() / channels_,
          columns,
          0,
          {bits_for(device::kBlockThreads) - spacing_bits, spacing_bits},
          epsilon};
  }

  template <class... Options>
  std::string kernel(const char* name, Options... options) const {
    return instance(name, dtype_, width_, options...);
  }

  // For a kernel that only writes. A thread takes enough rows to pay for loading its channels.
  void sweep(const std::string& kernel, Addresses addresses) const {
    const int64_t rows_of_member =
        std::clamp<int64_t>(p_.rows * p_.columns / recipe_.resident_threads(), 4, 16);
    launch(kernel,
           std::max(rows_of_member << p_.teams.size_bits, divide_up(p_.rows, Grid::kMostRows)),
           std::move(addresses));
  }

  // Runs a kernel whose last pointer is for the sums of its chunks, and then one whose first is.
  void sum(const std::string& kernel, Addresses addresses, const std::string& finisher,
           Addresses results) const {
    // Few blocks leave few sums, and all of them are resident at once.
    const int64_t blocks = 2 * recipe_.gpu().properties().multiprocessors;
    const int64_t wanted =
        std::max<int64_t>(blocks / Grid::for_teams(p_.columns, p_.teams).columns, 1);
    const int64_t chunk = round_up(divide_up(p_.rows, wanted), int64_t{4} << p_.teams.size_bits);
    const int64_t chunks = divide_up(p_.rows, chunk);
    const Address sums = recipe_.reserve(chunks * channels_ * pair_bytes());
    addresses.push_back(sums);
    launch(kernel, chunk, std::move(addresses));

    const device::TotalParameters p{
        p_.rows, channels_, chunks,
        recipe_.teams_for(channels_, chunks, std::min<int64_t>(channels_, 4)), p_.epsilon};
    results.insert(results.begin(), sums);
    recipe_.launch({kNorms, finisher}, Grid::for_teams(channels_, p.teams), p, std::move(results));
  }

  // The same, giving the gradients of gamma and beta.
  void sum_gradients(const std::string& kernel, Addresses addresses, Address variance) const {
    sum(kernel, std::move(addresses), instance("finish_norm_gradients", real_dtype(dtype_)),
        {variance, output(1), output(2)});
  }

  int64_t pair_bytes() const { return 2 * static_cast<int64_t>(size_of(real_dtype(dtype_))); }

 private:
  void launch(const std::string& kernel, int64_t chunk, Addresses addresses) const {
    device::ColumnParameters p = p_;
    p.chunk = chunk;
    recipe_.launch({kNorms, kernel}, Grid::for_teams(p.columns, p.teams, divide_up(p.rows, chunk)),
                   p, std::move(addresses));
  }

  Recipe& recipe_;
  DType dtype_;
  int64_t channels_;
  int width_;
  device::ColumnParameters p_;
};

void write_batch_moments(const spec::BatchMoments& moments, const KernelRequest& request,
                         Recipe& recipe) {
  const Matrix matrix(request.input(0), moments.axis, 0, recipe);
  matrix.sum(matrix.kernel("sum_deviations"), {input(0)},
             instance("finish_moments", request.input(0).dtype), {input(0), output(0), output(1)});
}

void write_batch_norm(const spec::BatchNorm& norm, const KernelRequest& request, Recipe& recipe) {
  const Matrix matrix(request.input(0), norm.axis, norm.epsilon, recipe);
  recipe.allow_overwriting(0);
  matrix.sweep(matrix.kernel("batch_norm", norm.has_residual, norm.has_relu),
               {input(0), input(1), input(2), input(3), input(4),
                norm.has_residual ? input(5) : Address(), output()});
}

void write_batch_norm_gradient(const spec::BatchNormGradient& gradient,
                               const KernelRequest& request, Recipe& recipe) {
  const Matrix matrix(request.input(0), gradient.norm.axis, gradient.norm.epsilon, recipe);
  const bool reads_output = gradient.reads_output();
  const bool recomputes_mask = gradient.norm.has_relu && !reads_output;
  recipe.allow_overwriting(0);
  matrix.sum_gradients(matrix.kernel("sum_batch_norm_gradients", recomputes_mask, reads_output),
                       {input(0), input(1), input(2), input(3), input(4), input(5),
                        reads_output ? input(6) : Address(), reads_output ? output(3) : Address()},
                       input(3));
  matrix.sweep(matrix.kernel("batch_norm_gradient", recomputes_mask),
               {reads_output ? output(3) : input(0), input(1), input(2), input(3), input(4),
                input(5), output(1), output(2), output(0)});
}

void write_layer_norm(const spec::LayerNorm& norm, const KernelRequest& request, Recipe& recipe) {
  const Lines rows(request.input(0), norm.axis, norm.epsilon, recipe);
  recipe.allow_overwriting(0);
  recipe.launch({kNorms, instance("layer_norm", request.input(0).dtype, rows.width)}, rows.grid(),
                rows.p, {input(0), input(1), input(2), output()});
}

void write_layer_norm_gradient(const spec::LayerNormGradient& gradient,
                               const KernelRequest& request, Recipe& recipe) {
  const Layout& layout = request.input(0);
  const Lines rows(layout, gradient.norm.axis, gradient.norm.epsilon, recipe);
  const Matrix matrix(layout, gradient.norm.axis, gradient.norm.epsilon, recipe);
  const Address moments = recipe.reserve(rows.p.lines * 2 * matrix.pair_bytes());
  recipe.launch({kNorms, instance("layer_norm_gradient", layout.dtype, rows.width)}, rows.grid(),
                rows.p, {input(0), input(1), input(2), output(0), moments});
  matrix.sum_gradients(matrix.kernel("sum_layer_norm_gradients"), {input(0), input(1), moments},
                       {});
}

// The data comes first, and is followed by kVectors vectors. Any further inputs are like the data.
template <size_t kData, size_t kVectors, class Spec>
bool supports_norm(const Spec& /*norm*/, const KernelRequest& request) {
  const DType dtype = request.input(0).dtype;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const bool is_vector = i >= kData && i < kData + kVectors;
    if (request.input(i).dtype != (is_vector ? real_dtype(dtype) : dtype)) return false;
  }
  return request.input(0).size() > 0;
}

constexpr int kPoolAxes = 3;

void add_pool(Recipe& recipe, const spec::Pool& pool, const KernelRequest& request,
              bool is_gradient) {
  using Kind = spec::Pool::Kind;
  const Layout& target = request.output();
  const Shape& image = is_gradient ? target.shape : request.input(0).shape;
  const int width = recipe.vector_width(size_of(target.dtype), image[1]);
  device::PoolParameters p{target.size() / width, divisor_of(image[1] / width)};
  std::fill_n(p.axes, kPoolAxes, device::PoolAxis{divisor_of(1), divisor_of(1), 1, 1, 1});
  const spec::Windows& windows = pool.windows;
  for (size_t i = 0; i < windows.extent.size(); ++i) {
    const auto padding = static_cast<int32_t>(windows.padding[i]);
    p.axes[kPoolAxes - windows.extent.size() + i] = {
        divisor_of(target.shape[i + 2]),         divisor_of(windows.stride[i]),
        static_cast<int32_t>(image[i + 2]),      static_cast<int32_t>(windows.count[i]),
        static_cast<int32_t>(windows.extent[i]), padding,
        pool.kind == Kind::kMean ? padding : 0};
  }

  const auto launch = [&](const std::string& name, Addresses addresses) {
    recipe.launch({"pooling.cuh", name}, Grid::for_threads(p.count), p, std::move(addresses));
  };
  if (pool.kind != Kind::kMax) {
    launch(instance("pool_sum", target.dtype, width, pool.kind != Kind::kSum, is_gradient),
           {input(0), output()});
  } else if (is_gradient) {
    launch(instance("pool_maximum_gradient", target.dtype, width, pool.tap_dtype()),
           {input(0), input(1), output()});
  } else {
    launch(instance("pool_maximum", target.dtype, width, pool.tap_dtype(), pool.gives_taps),
           {input(0), output(0), pool.gives_taps ? output(1) : Address()});
  }
}

void write_pool(const spec::Pool& pool, const KernelRequest& request, Recipe& recipe) {
  add_pool(recipe, pool, request, false);
}

void write_pool_gradient(const spec::PoolGradient& gradient, const KernelRequest& request,
                         Recipe& recipe) {
  add_pool(recipe, gradient.pool, request, true);
}

// Coordinates and taps have 32 bits.
bool supports_pool(const spec::Pool& pool, const KernelRequest& /*request*/) {
  constexpr int64_t kFurthest = 1 << 29;
  const spec::Windows& windows = pool.windows;
  for (size_t i = 0; i < windows.extent.size(); ++i) {
    if (windows.count[i] * windows.stride[i] > kFurthest || windows.padding[i] > kFurthest)
      return false;
  }
  return windows.extent.size() <= kPoolAxes && element_count(windows.extent) <= kFurthest;
}

bool supports_pool_gradient(const spec::PoolGradient& gradient, const KernelRequest& request) {
  return supports_pool(gradient.pool, request);
}

const Registration<spec::Softmax> kSoftmax(generated<write_softmax>, supports_softmax);
const Registration<spec::SoftmaxGradient> kSoftmaxGradient(generated<write_softmax_gradient>,
                                                           supports_softmax_gradient);
const Registration<spec::BatchMoments> kBatchMoments(generated<write_batch_moments>,
                                                     supports_norm<1, 0>);
const Registration<spec::BatchNorm> kBatchNorm(generated<write_batch_norm>, supports_norm<1, 4>);
const Registration<spec::BatchNormGradient> kBatchNormGradient(generated<write_batch_norm_gradient>,
                                                               supports_norm<2, 4>);
const Registration<spec::LayerNorm> kLayerNorm(generated<write_layer_norm>, supports_norm<1, 2>);
const Registration<spec::LayerNormGradient> kLayerNormGradient(generated<write_layer_norm_gradient>,
                                                               supports_norm<2, 1>);
const Registration<spec::Pool> kPool(generated<write_pool>, supports_pool);
const Registration<spec::PoolGradient> kPoolGradient(generated<write_pool_gradient>,
                                                     supports_pool_gradient);

}  // namespace
}  // namespace glueball::cuda

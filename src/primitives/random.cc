#include "primitives/random.h"

#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/specs/random.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/primitive.h"
#include "primitives/random_state.h"

namespace glueball {

template <>
struct Rules<spec::RandomFill> {
  static void infer(const spec::RandomFill& spec, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(spec.layout);
  }
};

template <>
struct Rules<spec::RandomPerElement> {
  static void infer(const spec::RandomPerElement& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major(inputs[1].shape(), inputs[1].dtype()));
  }
};

template <>
struct Rules<spec::RandomCategories> {
  static void infer(const spec::RandomCategories& spec, Arrays inputs, Layouts& outputs) {
    Shape shape = inputs[1].shape();
    shape.back() = spec.count;
    outputs.push_back(Layout::row_major(shape, DType::kInt64));
  }
};

template <>
struct Rules<spec::RandomUniqueZipfian> {
  static void infer(const spec::RandomUniqueZipfian& spec, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(Layout::row_major({spec.rows, spec.count}, DType::kInt64));
    outputs.push_back(Layout::row_major({spec.rows}, DType::kInt64));
  }
};

namespace {

using Fill = spec::RandomFill::Distribution;
using PerElement = spec::RandomPerElement::Distribution;

void require_floating(DType dtype) {
  require(is_floating(dtype), "expected a floating dtype, got {}", dtype);
}

Array fill(Fill distribution, Scalar first, Scalar second, Layout layout, Device device) {
  return apply_one(spec::RandomFill{distribution, first, second, std::move(layout)},
                   {next_random_key(device)});
}

Array fill_reals(Fill distribution, double first, double second, const Shape& shape, DType dtype,
                 Device device) {
  require_floating(dtype);
  const Layout layout = Layout::row_major(shape, is_half(dtype) ? DType::kFloat32 : dtype);
  return cast(fill(distribution, first, second, layout, device), dtype);
}

Array sample_each(PerElement distribution, const Array& parameters) {
  require_floating(parameters.dtype());
  return apply_one(spec::RandomPerElement{distribution},
                   {next_random_key(parameters.device()), row_major(parameters)});
}

bool holds(DType dtype, int64_t value) {
  int64_t element = 0;
  Scalar(value).store(dtype, &element);
  return Scalar::load(dtype, &element).integer() == value && (value >= 0 || !is_unsigned(dtype));
}

}  // namespace

Array random_uniform(const Shape& shape, DType dtype, Device device, double low, double high) {
  require(low <= high && std::isfinite(high - low),
          "expected finite bounds with low <= high, got {} and {}", low, high);
  const Array samples = fill_reals(Fill::kUniform, low, high, shape, dtype, device);
  // Rounding to 16 bits can reach `high`, and leaves `low` just as much short of its share.
  return is_half(dtype) ? select(test(ElementOp::kLess, samples, high), samples, low) : samples;
}

Array random_normal(const Shape& shape, DType dtype, Device device, double mean, double deviation) {
  require(deviation >= 0, "expected a scale of 0 or more, got {}", deviation);
  return fill_reals(Fill::kNormal, mean, deviation, shape, dtype, device);
}

Array random_integers(const Shape& shape, DType dtype, Device device, int64_t low, int64_t high) {
  require(low < high, "expected low < high, got {} and {}", low, high);
  require(holds(dtype, low) && holds(dtype, high - 1), "{} cannot hold the range [{}, {})", dtype,
          low, high);
  return cast(fill(Fill::kIntegers, low, high, Layout::row_major(shape, DType::kInt64), device),
              dtype);
}

Array random_mask(const Layout& layout, Device device, double probability, double value) {
  require(probability >= 0 && probability <= 1, "expected a probability from 0 to 1, got {}",
          probability);
  if (layout.dtype == DType::kFloat32) return fill(Fill::kMask, probability, value, layout, device);
  const Array ones =
      fill(Fill::kMask, probability, 1.0, {layout.shape, layout.strides, DType::kFloat32}, device);
  return value == 1 ? copy_as(ones, layout) : copy_as(ones, layout) * value;
}

Array random_permutation(int64_t count, Device device) {
  using Limits = std::numeric_limits<int64_t>;
  return argsort(random_integers({count}, DType::kInt64, device, Limits::min(), Limits::max()), 0,
                 false);
}

Array random_gamma(const Array& alpha) { return sample_each(PerElement::kGamma, alpha); }

Array random_poisson(const Array& rate) { return sample_each(PerElement::kPoisson, rate); }

Array random_categories(const Array& weights, int64_t count) {
  require_floating(weights.dtype());
  require(weights.rank() > 0 && weights.extent(-1) > 0,
          "expected at least one probability on the last axis, got shape {}", weights.shape());
  return apply_one(spec::RandomCategories{count},
                   {next_random_key(weights.device()), row_major(weights)});
}

ArrayList random_unique_zipfian(int64_t rows, int64_t count, int64_t limit, Device device) {
  require(count >= 0 && count <= limit, "cannot draw {} different numbers below {}", count, limit);
  return apply_all(spec::RandomUniqueZipfian{rows, count, limit}, {next_random_key(device)});
}

}  // namespace glueball

// The classic samplers. Each distribution gives three operators: `_random_NAME` takes numbers as
// its parameters, `_random_NAME_like` also takes its shape from an array, and `_sample_NAME` takes
// arrays of parameters.
#include "primitives/random.h"

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/tensor/indexing.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"

namespace glueball {
namespace {

using OptionalDType = std::optional<DType>;
using OptionalShape = std::optional<Ints>;

// One with a single parameter is given it twice.
struct Distribution {
  std::string_view name;
  std::string_view description;
  std::string_view numbers;  // signatures of the parameters
  std::string_view arrays;
  std::string_view domain;
  bool (*is_in_domain)(double first, double second);
  // The parameters broadcast to `shape`, and have the dtype of the result.
  Array (*draw)(const Shape& shape, const Array& first, const Array& second);
  // Optional: the same in a single pass.
  Array (*draw_with_numbers)(const Shape&, DType, Generator, double first, double second);
};

constexpr Distribution kUniform = {
    "uniform",
    "the uniform distribution over [low, high)",
    "low=0, high=1",
    "low, high",
    "low <= high",
    [](double low, double high) { return low <= high; },
    [](const Shape& shape, const Array& low, const Array& high) {
      return random_uniform(shape, low.dtype(), low.device()) * (high - low) + low;
    },
    random_uniform};

constexpr Distribution kNormal = {
    "normal",
    "the normal distribution with a given mean and standard deviation",
    "loc=0, scale=1",
    "mu, sigma",
    "scale >= 0",
    [](double /*mean*/, double scale) { return scale >= 0; },
    [](const Shape& shape, const Array& mean, const Array& scale) {
      return random_normal(shape, mean.dtype(), mean.device()) * scale + mean;
    },
    random_normal};

constexpr Distribution kGamma = {"gamma",
                                 "the gamma distribution with shape alpha and scale beta",
                                 "alpha=1, beta=1",
                                 "alpha, beta",
                                 "alpha > 0 and beta > 0",
                                 [](double alpha, double beta) { return alpha > 0 && beta > 0; },
                                 [](const Shape& shape, const Array& alpha, const Array& scale) {
                                   return random_gamma(broadcast_to(alpha, shape)) * scale;
                                 }};

constexpr Distribution kExponential = {
    "exponential",
    "the exponential distribution with rate lam",
    "lam=1",
    "lam",
    "lam > 0",
    [](double rate, double /*same*/) { return rate > 0; },
    [](const Shape& shape, const Array& rate, const Array& /*same*/) {
      return map(ElementOp::kLog1p, {-random_uniform(shape, rate.dtype(), rate.device())}) / -rate;
    }};

constexpr Distribution kPoisson = {
    "poisson",
    "the Poisson distribution with mean lam",
    "lam=1",
    "lam",
    "lam >= 0",
    [](double rate, double /*same*/) { return rate >= 0; },
    [](const Shape& shape, const Array& rate, const Array& /*same*/) {
      return random_poisson(broadcast_to(rate, shape));
    }};

constexpr Distribution kNegativeBinomial = {
    "negative_binomial",
    "the number of failures before k successes of probability p",
    "k=1, p=1",
    "k, p",
    "k >= 0 and 0 < p <= 1",
    [](double k, double p) { return k >= 0 && p > 0 && p <= 1; },
    [](const Shape& shape, const Array& k, const Array& p) {
      return random_poisson_of_gamma(broadcast_to(k, shape), (1 - p) / p);
    }};

constexpr Distribution kGeneralizedNegativeBinomial = {
    "generalized_negative_binomial",
    "the negative binomial distribution with mean mu and variance mu + alpha * mu^2",
    "mu=1, alpha=1",
    "mu, alpha",
    "mu >= 0 and alpha >= 0",
    [](double mean, double alpha) { return mean >= 0 && alpha >= 0; },
    [](const Shape& shape, const Array& mean, const Array& alpha) {
      // Without dispersion it is Poisson's.
      return random_poisson_of_gamma(broadcast_to(1 / alpha, shape),
                                     select(alpha, alpha, 1) * mean);
    }};

DType working_dtype(const Distribution& distribution, DType dtype, Device device) {
  // Of all that draw float16, only the gamma sampler of MXNet does so in float32.
  return &distribution == &kGamma && is_half(dtype) ? DType::kFloat32
                                                    : sampling_dtype(dtype, device);
}

Array draw_with_numbers(const Distribution& distribution, const Floats& numbers, const Shape& shape,
                        DType dtype, Device device) {
  const double first = numbers.front();
  const double second = numbers.back();
  require(distribution.is_in_domain(first, second), "expected {}", distribution.domain);
  if (distribution.draw_with_numbers != nullptr) {
    return distribution.draw_with_numbers(shape, dtype, device, first, second);
  }
  const DType working = working_dtype(distribution, dtype, device);
  return cast(distribution.draw(shape, Array::scalar(first, working, device),
                                Array::scalar(second, working, device)),
              dtype);
}

Array draw_with_arrays(const Distribution& distribution, Arrays arrays, const Shape& samples,
                       DType dtype) {
  const Array& first = arrays.front();
  const Array& second = arrays.back();
  require(first.shape() == second.shape(), "expected parameters of one shape, got {} and {}",
          first.shape(), second.shape());
  Shape shape = first.shape();
  shape.append(samples.begin(), samples.end());
  Shape spread = first.shape();
  spread.resize(shape.size(), 1);
  const DType working = working_dtype(distribution, dtype, first.device());
  const auto prepared = [&](const Array& parameter) {
    return reshape(cast(stop_gradient(parameter), working), spread);
  };
  return cast(distribution.draw(shape, prepared(first), prepared(second)), dtype);
}

template <class T, size_t>
using Each = T;

// `kIndex` counts the distribution's parameters.
template <size_t... kIndex>
void define_samplers(Table& table, const Distribution& distribution, std::string_view alias = {}) {
  const std::string_view name = distribution.name;
  const std::string doc = text("Draws from {}", distribution.description);
  table
      .define(text("_random_{}", name),
              text("{}, shape=None, ctx=None, dtype=None", distribution.numbers), doc + ".",
              [&distribution](Each<double, kIndex>... numbers, const OptionalShape& shape,
                              Device ctx, OptionalDType dtype) {
                return draw_with_numbers(distribution, {numbers...}, shape.value_or(Shape{1}),
                                         dtype.value_or(DType::kFloat32), ctx);
              })
      .aliases(text("random_{}, {}", name, alias))
      .infer_dtypes(dtype_attribute_or(DType::kFloat32));
  table
      .define(text("_random_{}_like", name), text("data, {}", distribution.numbers),
              doc + ", in the shape and dtype of `data`.",
              [&distribution](const Array& data, Each<double, kIndex>... numbers) {
                return draw_with_numbers(distribution, {numbers...}, data.shape(), data.dtype(),
                                         data.device());
              })
      .infer_shapes(same_shapes);
  table
      .define(text("_sample_{}", name), text("{}, shape=(), dtype=None", distribution.arrays),
              doc + ": `shape` samples for each element of the parameters.",
              [&distribution](Each<const Array&, kIndex>... arrays, const Ints& shape,
                              OptionalDType dtype) {
                return draw_with_arrays(distribution, {arrays...}, shape,
                                        dtype.value_or(DType::kFloat32));
              })
      .aliases(text("sample_{}", name))
      .infer_dtypes(dtype_attribute_or(DType::kFloat32));
}

ArrayList multinomial(const Array& data, const Ints& samples, bool get_prob, DType dtype) {
  const Array chosen = random_categories(data, Layout::row_major(samples, dtype).size());
  Shape shape(data.shape().begin(), data.shape().end() - 1);
  shape.append(samples.begin(), samples.end());
  ArrayList results = {reshape(positions_as(chosen, data.extent(-1), dtype), shape)};
  if (get_prob) {
    results.push_back(reshape(log(take_along_axis(data, chosen, -1, Bounds::kStrict)), shape));
  }
  return results;
}

void define_random(Table& table) {
  define_samplers<0, 1>(table, kUniform, "uniform");
  define_samplers<0, 1>(table, kNormal, "normal");
  define_samplers<0, 1>(table, kGamma);
  define_samplers<0>(table, kExponential);
  define_samplers<0>(table, kPoisson);
  define_samplers<0, 1>(table, kNegativeBinomial);
  define_samplers<0, 1>(table, kGeneralizedNegativeBinomial);

  table
      .define("_random_randint", "low, high, shape=None, ctx=None, dtype=None",
              "Draws integers uniformly from [low, high).",
              [](int64_t low, int64_t high, const OptionalShape& shape, Device ctx,
                 OptionalDType dtype) {
                return random_integers(shape.value_or(Shape{1}), dtype.value_or(DType::kInt32), ctx,
                                       low, high);
              })
      .aliases("random_randint")
      .infer_dtypes(dtype_attribute_or(DType::kInt32));
  table
      .define("_sample_multinomial", "data, shape=(), get_prob=False, dtype=int32",
              "Draws positions on the last axis, with the probabilities that it holds. `get_prob` "
              "adds the logarithms of those that were drawn, with a gradient.",
              multinomial)
      .aliases("sample_multinomial")
      .outputs([](const Attributes& a) { return a.get<bool>("get_prob") ? 2 : 1; })
      .infer_dtypes([](Inference& inference) {
        inference.outputs[0].refine(inference.attributes.get<DType>("dtype"));
        Inference rest{inference.attributes, inference.inputs, inference.outputs.subspan(1)};
        dtype_of_input(0)(rest);
      });
  table
      .define("_shuffle", "data", "Puts the first axis in a random order.",
              [](const Array& data) {
                require(data.rank() > 0, "expected at least one axis, got a scalar");
                const Array order =
                    random_permutation(data.extent(0), data.device(), data.rank() > 1);
                return gather(data, {order}, 0, Bounds::kStrict);
              })
      .aliases("shuffle, _npi_shuffle")
      .expose("np._forms.shuffle")
      .infer_shapes(same_shapes);
  table
      .define("_sample_unique_zipfian", "range_max, shape",
              "Fills each row with different log-uniform numbers below `range_max`. Also gives the "
              "number of draws that each row took.",
              [](int64_t range_max, const Ints& shape) {
                require(shape.size() == 2, "expected a shape of (rows, count), got {}", shape);
                return random_unique_zipfian(shape[0], shape[1], range_max, default_device());
              })
      .outputs(2)
      .infer_dtypes(fixed_dtype(DType::kInt64));
}

const Family kRandom(define_random);

}  // namespace
}  // namespace glueball

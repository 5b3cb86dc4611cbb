// NumPy's samplers. Each parameter of a distribution is an attribute, or if that is None, the next
// input. Samples are formulas of the parameters and of plain noise, so gradients flow to the
// parameters.
#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/numpy/support.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/linalg.h"
#include "primitives/products.h"
#include "primitives/random.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using OptionalReal = std::optional<double>;
using OptionalDType = std::optional<DType>;

// How a gamma sample z moves with its shape a at a fixed quantile: -(dF/da) / f(z). Over the nearer
// tail t = z exp(side * u) that is one smooth integral, which is summed in even steps of log(u).
Array gamma_slope(const Array& shape, const Array& sample) {
  constexpr double kStep = 0.25;
  constexpr int kFirstStep = -80;
  constexpr int kLastStep = 16;
  const Array a = cast(shape, DType::kFloat64);
  const Array z = maximum(cast(sample, DType::kFloat64), 1e-300);
  const Array side = cast(test(ElementOp::kGreater, z, a + 1), DType::kFloat64) * 2 - 1;
  const Array reach = side / (relu(side * (z - a)) + minimum(a, sqrt(a)));
  const Array score = log(z) - map(ElementOp::kDigamma, {a});
  Array total;
  for (int step = kFirstStep; step <= kLastStep; ++step) {
    const Array u = reach * std::exp(step * kStep);
    const Array term = u * (score + u) * exp(a * u - z * map(ElementOp::kExpm1, {u}));
    total = total ? total + term : term;
  }
  return cast(total * z * kStep, sample.dtype());
}

Array differentiable_gamma(const Array& shape) {
  const Array sample = random_gamma(stop_gradient(shape), Stream::kSerial);
  return with_gradient({shape}, {sample}, Saves::kBoth, [](Backward& backward) {
    backward.set(0, backward.gradient() * gamma_slope(backward.input(0), backward.output()));
  })[0];
}
using OptionalShape = std::optional<Ints>;
constexpr DType kDefault = DType::kFloat32;
constexpr DType kPosition = DType::kInt64;

constexpr DType working_dtype(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

Shape joined(Shape first, const Shape& second) {
  first.append(second.begin(), second.end());
  return first;
}

// For where MXNet draws more than it uses, which all later samples depend on.
void skip_samples(int64_t count, DType dtype, Device device) {
  random_uniform({count}, dtype, Generator::serial(device));
}

// The samples that one call is to draw.
struct Draw {
  Shape shape;
  DType dtype;
  Device device;
  ArrayList parameters;  // in that dtype; they broadcast to the shape

  // As in MXNet, the noise has the digits of float32 in every dtype.
  Array uniform() const {
    return cast(random_uniform(shape, kDefault, Generator::serial(device)), dtype);
  }
  Array normal() const {
    return cast(random_normal(shape, kDefault, Generator::serial(device)), dtype);
  }
  // Never 0, so that logarithms and their gradients are finite.
  Array inside_unit_interval() const { return maximum(uniform(), 0x1p-33); }
  Array exponential() const { return -log(inside_unit_interval()); }
  // For a location and a scale.
  Array placed(const Array& noise) const { return noise * parameters[1] + parameters[0]; }
};

// With `is_batched`, `size` goes before the parameters' shape, and otherwise it includes that.
Draw prepare(std::initializer_list<OptionalReal> numbers, Arrays inputs, const OptionalShape& size,
             bool is_batched, DType dtype, Device ctx) {
  Draw draw{{}, working_dtype(dtype), inputs[0] ? inputs[0].device() : ctx, {}};
  size_t used = 0;
  for (const OptionalReal& number : numbers) {
    require(number || inputs[used], "expected a number or an array for each parameter");
    draw.parameters.push_back(number ? Array::scalar(*number, draw.dtype, draw.device)
                                     : cast(inputs[used++], draw.dtype));
    draw.shape = broadcast_shapes(draw.shape, draw.parameters.back().shape());
  }
  if (!size) return draw;
  if (!is_batched && broadcast_shapes(draw.shape, *size) != *size) {
    fail(ErrorKind::kValue, "parameters of shape {} do not fit the size {}", draw.shape, *size);
  }
  draw.shape = is_batched ? joined(*size, draw.shape) : *size;
  return draw;
}

enum class Domain : uint8_t { kAny, kNotNegative, kPositive };

struct Variable {
  std::string_view name;
  Domain domain = Domain::kAny;

  void check(OptionalReal number, const Array& values) const {
    if (domain == Domain::kAny) return;
    const bool allows_zero = domain == Domain::kNotNegative;
    if (number && (*number > 0 || (allows_zero && *number == 0))) return;
    const std::string expectation = text("{} {} 0", name, allows_zero ? ">=" : ">");
    if (number) fail(ErrorKind::kValue, "expected {}, got {}", expectation, *number);
    expect_all(test(allows_zero ? ElementOp::kGreaterEqual : ElementOp::kGreater, values, 0),
               expectation);
  }
};

struct Distribution {
  std::string_view name;
  Variable first;
  Variable second;  // without a name if there is none
  int stored_outputs;
  Array (*sample)(const Draw&);
  // Optional: the same in a single pass, for dtypes other than float64.
  Array (*sample_with_numbers)(const Shape&, DType, Generator, double first,
                               double second) = nullptr;
};

constexpr Variable kLocation = {"loc"};
constexpr Variable kScale = {"scale", Domain::kNotNegative};
constexpr Variable kExponent = {"a", Domain::kPositive};

constexpr Distribution kUniform = {
    "uniform",
    {"low"},
    {"high"},
    1,
    [](const Draw& d) {
      return d.uniform() * (d.parameters[1] - d.parameters[0]) + d.parameters[0];
    },
    [](const Shape& shape, DType dtype, Generator generator, double low, double high) {
      return low <= high ? random_uniform(shape, dtype, generator, low, high)
                         : -random_uniform(shape, dtype, generator, -low, -high);
    }};
constexpr Distribution kNormal = {
    "normal",     kLocation, kScale, 2, [](const Draw& d) { return d.placed(d.normal()); },
    random_normal};

constexpr Distribution kOthers[] = {
    {"logistic", kLocation, kScale, 2,
     [](const Draw& d) {
       const Array chance = d.inside_unit_interval();
       return d.placed(log(chance / (1 - chance)));
     }},
    {"laplace", kLocation, kScale, 1,
     [](const Draw& d) {
       const Array chance = d.inside_unit_interval();
       const Array tail = log(2 * minimum(chance, 1 - chance));
       return d.placed(select(test(ElementOp::kLess, chance, 0.5), tail, -tail));
     }},
    {"gumbel", kLocation, kScale, 2, [](const Draw& d) { return d.placed(-log(d.exponential())); }},
    {"gamma",
     {"shape", Domain::kPositive},
     {"scale", Domain::kPositive},
     1,
     [](const Draw& d) {
       return differentiable_gamma(broadcast_to(d.parameters[0], d.shape)) * d.parameters[1];
     }},
    {"exponential", kScale, {}, 2, [](const Draw& d) { return d.exponential() * d.parameters[0]; }},
    {"rayleigh",
     kScale,
     {},
     2,
     [](const Draw& d) { return sqrt(2 * d.exponential()) * d.parameters[0]; }},
    {"weibull",
     kExponent,
     {},
     2,
     [](const Draw& d) { return exp(log(d.exponential()) / d.parameters[0]); }},
    {"pareto",
     kExponent,
     {},
     2,
     [](const Draw& d) { return map(ElementOp::kExpm1, {d.exponential() / d.parameters[0]}); }},
    {"powerd",
     kExponent,
     {},
     1,
     [](const Draw& d) {
       const Array chance = d.uniform();
       skip_samples(1, kDefault, d.device);
       return exp(map(ElementOp::kLog1p, {-chance}) / d.parameters[0]);
     }},
};

Definition define_with_one_parameter(Table& table, const Distribution& distribution,
                                     std::string_view name, std::string_view doc) {
  return table
      .define(name, text("input1=None, {}=None, size=None, ctx=None", distribution.first.name), doc,
              [&distribution](const Array& input, OptionalReal number, const OptionalShape& size,
                              Device ctx) {
                const Draw draw = prepare({number}, {input}, size, false, kDefault, ctx);
                distribution.first.check(number, draw.parameters[0]);
                return distribution.sample(draw);
              })
      .infer_dtypes(fixed_dtype(kDefault));
}

Definition define_with_two_parameters(Table& table, const Distribution& distribution,
                                      std::string_view name, std::string_view doc,
                                      bool is_batched) {
  return table
      .define(name,
              text("input1=None, input2=None, {}=None, {}=None, size=None, ctx=None, dtype=float32",
                   distribution.first.name, distribution.second.name),
              doc,
              [&distribution, is_batched](
                  const Array& input1, const Array& input2, OptionalReal first, OptionalReal second,
                  const OptionalShape& size, Device ctx, OptionalDType given_dtype) {
                const DType dtype = given_dtype.value_or(kDefault);
                require(is_floating(dtype), "expected a floating dtype, got {}", dtype);
                const Draw draw =
                    prepare({first, second}, {input1, input2}, size, is_batched, dtype, ctx);
                distribution.first.check(first, draw.parameters[0]);
                distribution.second.check(second, draw.parameters[1]);
                if (first && second && distribution.sample_with_numbers != nullptr &&
                    dtype != DType::kFloat64) {
                  return distribution.sample_with_numbers(draw.shape, dtype, Generator::serial(ctx),
                                                          *first, *second);
                }
                return cast(distribution.sample(draw), dtype);
              })
      .input_if("input2",
                [&distribution](const Attributes& a) {
                  return a.is_none(distribution.first.name) && a.is_none(distribution.second.name);
                })
      .infer_dtypes(dtype_attribute_or(kDefault));
}

void define_sampler(Table& table, const Distribution& distribution, bool is_batched = false) {
  const std::string short_name = text("{}{}", distribution.name, is_batched ? "_n" : "");
  const std::string name = "_npi_" + short_name;
  const std::string doc = text("Draws from the {} distribution.", distribution.name);
  const bool has_two = !distribution.second.name.empty();
  (has_two ? define_with_two_parameters(table, distribution, name, doc, is_batched)
           : define_with_one_parameter(table, distribution, name, doc))
      .expose("np._forms." + short_name)
      .stored_outputs(distribution.stored_outputs)
      .input_if("input1", [&distribution, has_two](const Attributes& a) {
        return a.is_none(distribution.first.name) ||
               (has_two && a.is_none(distribution.second.name));
      });
}

Array bernoulli(const Array& input, OptionalReal probability, OptionalReal logit,
                const OptionalShape& size, Device ctx, OptionalDType dtype, bool is_logit) {
  const Draw draw = prepare({is_logit ? logit : probability}, {input}, size, false, kDefault, ctx);
  const Array chance = is_logit ? sigmoid(draw.parameters[0]) : draw.parameters[0];
  expect_all(test(ElementOp::kEqual, clip(chance, 0, 1), chance), "probabilities from 0 to 1");
  return cast(test(ElementOp::kLess, draw.uniform(), chance), dtype.value_or(kDefault));
}

Array choose_by_weight(const Array& given_weights, int64_t count, bool replaces) {
  const Array weights = cast(stop_gradient(given_weights), DType::kFloat64);
  expect_all(test(ElementOp::kGreaterEqual, weights, 0), "probabilities of 0 or more");
  if (replaces) return random_categories(weights, count);
  // The first to arrive in a race of exponential times are a sample without replacement.
  const Draw race{weights.shape(), weights.dtype(), weights.device(), {}};
  Array chosen = top_positions(weights / race.exponential(), 0, count, true);
  expect_all(test(ElementOp::kGreater, gather(weights, {chosen}, 0, Bounds::kStrict), 0),
             "at least as many probabilities above 0 as samples");
  return chosen;
}

Array choice(const Array& input1, const Array& input2, std::optional<int64_t> given_population,
             const OptionalShape& size, Device ctx, bool replaces, bool is_weighted) {
  require(given_population || (input1 && input1.rank() == 1), "expected a count or a vector");
  const int64_t population = given_population ? *given_population : input1.size();
  const Shape shape = size.value_or(Shape());
  const int64_t count = Layout::row_major(shape, kPosition).size();
  const Device device = input1 ? input1.device() : ctx;
  if (population < (replaces ? std::min<int64_t>(count, 1) : count)) {
    fail(ErrorKind::kValue, "cannot choose {} of {} elements{}", count, population,
         replaces ? "" : " without replacement");
  }
  if (count == 0) return full(shape, 0, kPosition, device);
  if (is_weighted) {
    const Array& weights = given_population ? input1 : input2;
    require(weights && weights.shape() == Shape{population}, "expected {} probabilities",
            population);
    return reshape(choose_by_weight(weights, count, replaces), shape);
  }
  if (replaces) return random_integers(shape, kPosition, Generator::serial(device), 0, population);
  return reshape(random_selection(count, population, device), shape);
}

Array multinomial(const Array& input, int64_t trials, const std::optional<Floats>& numbers,
                  const OptionalShape& size) {
  require(!input == numbers.has_value(), "expected probabilities as an array or as pvals");
  const Array given = input ? cast(stop_gradient(input), DType::kFloat64)
                            : Array::from_host(numbers->data(), {std::ssize(*numbers)},
                                               DType::kFloat64, default_device());
  require(given.rank() == 1, "expected a vector of probabilities, got shape {}", given.shape());
  require(trials >= 0, "expected 0 or more trials, got {}", trials);
  const Shape shape = size.value_or(Shape());
  if (given.size() == 0) return full(joined(shape, {0}), 0, kPosition, given.device());
  // The last outcome takes what the others leave, as in NumPy.
  const Array others = slice_axis(given, 0, 0, given.size() - 1);
  const Array rest = 1 - sum(others, {0}, true);
  constexpr double kRounding = 1e-5;
  expect_all(test(ElementOp::kGreater, rest, -kRounding), "probabilities that sum to at most 1");

  const int64_t rows = Layout::row_major(shape, kPosition).size();
  const Array weights = concatenate({others, relu(rest)}, 0);
  const Array outcomes =
      random_categories(broadcast_to(weights, {rows, given.size()}), trials, DType::kFloat64);
  if (numbers) skip_samples(given.size(), DType::kFloat64, given.device());
  const Array counts =
      scatter_into_zeros({rows, given.size()}, {positions_along(outcomes, 0), outcomes}, 0,
                         scalar_like(1, outcomes), Combine::kAdd, Bounds::kStrict);
  return reshape(counts, joined(shape, given.shape()));
}

Array multivariate_normal(const Array& mean, const Array& covariance, const OptionalShape& size) {
  require(mean.rank() >= 1 && covariance.rank() >= 2 && mean.extent(-1) == covariance.extent(-1),
          "expected shapes of (..., n) and (..., n, n), got {} and {}", mean.shape(),
          covariance.shape());
  const DType dtype = is_floating(mean.dtype()) ? mean.dtype() : kDefault;
  const Array factor = cholesky(cast(covariance, working_dtype(dtype)));
  const Shape rows(factor.shape().begin(), factor.shape().end() - 1);
  const Shape shape = joined(size.value_or(Shape()), broadcast_shapes(mean.shape(), rows));
  const Array noise = Draw{shape, factor.dtype(), factor.device(), {}}.normal();
  const Array spread = matmul(expand_dims(noise, -2), transpose_matrices(factor));
  return cast(reshape(spread, shape) + cast(mean, factor.dtype()), dtype);
}

void define_random(Table& table) {
  for (const bool is_batched : {false, true}) {
    define_sampler(table, kUniform, is_batched);
    define_sampler(table, kNormal, is_batched);
  }
  for (const Distribution& distribution : kOthers) define_sampler(table, distribution);

  table
      .define("_npi_bernoulli",
              "input1=None, prob=None, logit=None, size=None, ctx=None, dtype=float32, "
              "is_logit=False",
              "Draws 1 with a given probability, and otherwise 0.", bernoulli)
      .expose("np._forms.bernoulli")
      .input_if("input1",
                [](const Attributes& a) { return a.is_none("prob") && a.is_none("logit"); })
      .infer_dtypes(dtype_attribute_or(kDefault));
  table
      .define("_npi_random_randint", "low, high, shape=None, ctx=None, dtype=None",
              "Draws integers uniformly from [low, high).",
              [](int64_t low, int64_t high, const OptionalShape& shape, Device ctx,
                 OptionalDType dtype) {
                return random_integers(shape.value_or(Shape()), dtype.value_or(DType::kInt32), ctx,
                                       low, high);
              })
      .expose("np._forms.randint")
      .infer_dtypes(dtype_attribute_or(DType::kInt32));

  const auto count_inputs = [](const Attributes& a) {
    return int{a.is_none("a")} + int{a.get<bool>("weighted")};
  };
  table
      .define("_npi_choice",
              "input1=None, input2=None, a=None, size=None, ctx=None, replace=True, weighted=False",
              "Draws positions below `a`, or in the first input. The last may give their chances.",
              choice)
      .expose("np._forms.choice")
      .input_if("input1", [count_inputs](const Attributes& a) { return count_inputs(a) > 0; })
      .input_if("input2", [count_inputs](const Attributes& a) { return count_inputs(a) > 1; })
      .infer_dtypes(fixed_dtype(kPosition));
  table
      .define("_npi_multinomial", "a=None, n, pvals=None, size=None",
              "Counts how often each outcome comes up in `n` trials.", multinomial)
      .expose("np._forms.multinomial")
      .input_if("a", [](const Attributes& a) { return a.is_none("pvals"); })
      .infer_dtypes(fixed_dtype(kPosition));
  table
      .define("_npi_multivariate_normal", "mean, cov, size=None",
              "Draws normal vectors with a mean and a positive definite covariance.",
              multivariate_normal)
      .expose("np._forms.multivariate_normal");
}

const Family kRandom(define_random);

}  // namespace
}  // namespace glueball

#include "primitives/random.h"

#include <cmath>
#include <limits>

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/random_rules.h"

namespace glueball {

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

template <>
struct Rules<spec::TwistedFill> {
  static void infer(const spec::TwistedFill& spec, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(spec.fill.layout);
  }
};

template <>
struct Rules<spec::TwistedPerElement> {
  static void infer(const spec::TwistedPerElement& /*spec*/, Arrays inputs, Layouts& outputs) {
    Rules<spec::RandomPerElement>::infer({}, inputs, outputs);
  }
};

template <>
struct Rules<spec::TwistedCategories> {
  static void infer(const spec::TwistedCategories& spec, Arrays inputs, Layouts& outputs) {
    Rules<spec::RandomCategories>::infer({spec.count}, inputs, outputs);
  }
};

template <>
struct Rules<spec::TwistedOrder> {
  static void infer(const spec::TwistedOrder& spec, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(Layout::row_major({spec.count}, DType::kInt64));
  }
};

namespace {

using Fill = spec::RandomFill::Distribution;
using Keyed = spec::RandomPerElement::Distribution;
using Twisted = spec::TwistedPerElement::Distribution;
using Method = spec::TwistedOrder::Method;

void require_floating(DType dtype) {
  require(is_floating(dtype), "expected a floating dtype, got {}", dtype);
}

Array fill(const spec::RandomFill& spec, Generator generator) {
  const auto [device, stream] = generator;
  if (has_twisters(device)) return draw_from_twisters(spec::TwistedFill{spec, stream}, device);
  return apply_one(spec, {next_random_key(device)});
}

Array fill_reals(Fill distribution, double first, double second, const Shape& shape, DType dtype,
                 Generator generator) {
  const Layout layout = Layout::row_major(shape, sampling_dtype(dtype, generator));
  return cast(fill({distribution, first, second, layout}, generator), dtype);
}

Array sample_each(Keyed keyed, Twisted twisted, const Array& parameters) {
  require_floating(parameters.dtype());
  const Device device = parameters.device();
  const Array laid_out = row_major(parameters);
  if (!has_twisters(device)) {
    return apply_one(spec::RandomPerElement{keyed}, {next_random_key(device), laid_out});
  }
  return draw_from_twisters(spec::TwistedPerElement{twisted}, device, {laid_out});
}

Array keyed_permutation(int64_t count, Device device) {
  using Limits = std::numeric_limits<int64_t>;
  const KeyedSampling keyed;
  return argsort(random_integers({count}, DType::kInt64, device, Limits::min(), Limits::max()), 0,
                 false);
}

// The 16-bit float next below the one nearest to `value`.
double half_below(double value, DType dtype) {
  constexpr uint16_t kSign = 0x8000;
  uint16_t bits = 0;
  Scalar(value).store(dtype, &bits);
  bits = bits == 0 ? kSign + 1 : bits < kSign ? bits - 1 : bits + 1;
  return Scalar::load(dtype, &bits).real();
}

bool holds(DType dtype, int64_t value) {
  int64_t element = 0;
  Scalar(value).store(dtype, &element);
  return Scalar::load(dtype, &element).integer() == value && (value >= 0 || !is_unsigned(dtype));
}

}  // namespace

DType sampling_dtype(DType dtype, Generator generator) {
  require_floating(dtype);
  if (!is_half(dtype)) return dtype;
  const bool is_from_lanes = generator.stream == Stream::kLanes && has_twisters(generator.device);
  return is_from_lanes && dtype == DType::kFloat16 ? DType::kFloat64 : DType::kFloat32;
}

Array random_uniform(const Shape& shape, DType dtype, Generator generator, double low,
                     double high) {
  require(low <= high && std::isfinite(high - low),
          "expected finite bounds with low <= high, got {} and {}", low, high);
  const Array samples = fill_reals(Fill::kUniform, low, high, shape, dtype, generator);
  // Rounding to 16 bits can reach `high`.
  return is_half(dtype) ? minimum(samples, std::max(low, half_below(high, dtype))) : samples;
}

Array random_normal(const Shape& shape, DType dtype, Generator generator, double mean,
                    double deviation) {
  require(deviation >= 0, "expected a scale of 0 or more, got {}", deviation);
  return fill_reals(Fill::kNormal, mean, deviation, shape, dtype, generator);
}

Array random_integers(const Shape& shape, DType dtype, Generator generator, int64_t low,
                      int64_t high) {
  require(low < high, "expected low < high, got {} and {}", low, high);
  require(holds(dtype, low) && holds(dtype, high - 1), "{} cannot hold the range [{}, {})", dtype,
          low, high);
  const Layout layout = Layout::row_major(shape, DType::kInt64);
  return cast(fill({Fill::kIntegers, low, high, layout}, generator), dtype);
}

Array random_permutation(int64_t count, Device device, bool from_the_back) {
  if (!has_twisters(device)) return keyed_permutation(count, device);
  const Method method = from_the_back ? Method::kFalling : Method::kRising;
  return draw_from_twisters(spec::TwistedOrder{method, count, 0}, device);
}

Array random_selection(int64_t count, int64_t limit, Device device) {
  if (!has_twisters(device)) return slice_axis(keyed_permutation(limit, device), 0, 0, count);
  // These are MXNet's numbers, but it leaves them more or less sorted: all of them, if it takes
  // all.
  const int64_t split = std::max(count, limit - count);
  const Array parts = draw_from_twisters(spec::TwistedOrder{Method::kSplit, limit, split}, device);
  const int64_t first = split == count ? 0 : split;
  return gather(parts, {keyed_permutation(count, device) + first}, 0, Bounds::kStrict);
}

Array random_gamma(const Array& alpha, Stream stream) {
  return sample_each(Keyed::kGamma,
                     stream == Stream::kLanes ? Twisted::kGamma : Twisted::kSerialGamma, alpha);
}

Array random_poisson(const Array& rate) {
  return sample_each(Keyed::kPoisson, Twisted::kPoisson, rate);
}

Array random_poisson_of_gamma(const Array& alpha, const Array& scale) {
  require_floating(alpha.dtype());
  if (has_twisters(alpha.device())) {
    return draw_from_twisters(spec::TwistedPerElement{Twisted::kPoissonOfGamma}, alpha.device(),
                              {row_major(alpha), row_major(broadcast_to(scale, alpha.shape()))});
  }
  const Array is_fixed = test(ElementOp::kEqual, alpha, std::numeric_limits<double>::infinity());
  return random_poisson(select(is_fixed, 1, random_gamma(select(is_fixed, 1, alpha))) * scale);
}

Array random_categories(const Array& weights, int64_t count, DType precision) {
  require_floating(weights.dtype());
  require(weights.rank() > 0 && weights.extent(-1) > 0,
          "expected at least one probability on the last axis, got shape {}", weights.shape());
  const Device device = weights.device();
  if (!has_twisters(device)) {
    return apply_one(spec::RandomCategories{count}, {next_random_key(device), row_major(weights)});
  }
  return draw_from_twisters(spec::TwistedCategories{count, precision == DType::kFloat64}, device,
                            {row_major(weights)});
}

ArrayList random_unique_zipfian(int64_t rows, int64_t count, int64_t limit, Device device) {
  require(count >= 0 && count <= limit, "cannot draw {} different numbers below {}", count, limit);
  return apply_all(spec::RandomUniqueZipfian{rows, count, limit}, {next_random_key(device)});
}

}  // namespace glueball

// Samplers that search or reject, and so give each element a stream of its own.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element_types.h"
#include "core/specs/random.h"
#include "core/thread_pool.h"
#include "cpu/philox.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kGrain = 1 << 10;

// The method of Marsaglia and Tsang (2000).
double draw_gamma(RandomStream& stream, double alpha) {
  if (alpha == 0) return 0;
  const double boost = alpha < 1 ? std::pow(stream.positive_uniform(), 1 / alpha) : 1;
  const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3;
  const double c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = stream.normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = stream.positive_uniform();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v * boost;
    }
  }
}

// Inversion for small rates, and otherwise the transformed rejection of Hörmann (1993).
double draw_poisson(RandomStream& stream, double rate) {
  if (rate < 10) {
    double count = 0;
    double mass = std::exp(-rate);
    for (double rest = stream.uniform() - mass; rest > 0 && mass > 0; rest -= mass) {
      mass *= rate / ++count;
    }
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = 0.02483 * b - 0.059;
  const double scale = 1.1239 + 1.1328 / (b - 3.4);
  const double squeeze = 0.9277 - 3.6224 / (b - 2);
  while (true) {
    const double u = stream.uniform() - 0.5;
    const double v = stream.positive_uniform();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= squeeze) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    int sign = 0;  // `std::lgamma` would write to a global
    const double log_mass = count * std::log(rate) - rate - lgamma_r(count + 1, &sign);
    if (std::log(v * scale / (a / (margin * margin) + b)) <= log_mass) return count;
  }
}

bool has_real_parameters(const KernelRequest& request) { return !is_half(request.input(1).dtype); }

std::unique_ptr<Kernel> prepare_per_element(const spec::RandomPerElement& spec,
                                            const KernelRequest& request) {
  const bool is_gamma = spec.distribution == spec::RandomPerElement::Distribution::kGamma;
  const int64_t size = request.output().size();
  return visit_real(request.output().dtype, [&]<class T>() {
    return make_kernel([=](const KernelArguments& arguments) {
      const T* parameters = arguments.input<T>(1);
      for (int64_t i = 0; i < size; ++i) {
        require(parameters[i] >= 0 && std::isfinite(parameters[i]),
                "expected a finite {} of 0 or more, got {}",
                is_gamma ? "gamma shape" : "Poisson rate", parameters[i]);
      }
      const Philox philox = Philox::from(arguments.input<uint64_t>(0));
      parallel_for(size, kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          RandomStream stream(philox, i);
          arguments.output<T>()[i] = (is_gamma ? draw_gamma : draw_poisson)(stream, parameters[i]);
        }
      });
    });
  });
}

template <class T>
void accumulate_weights(const T* weights, int64_t count, double* sums) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    require(weights[i] >= 0, "expected probabilities of 0 or more, got {}", weights[i]);
    sums[i] = sum += weights[i];
  }
  require(sum > 0 && std::isfinite(sum), "expected probabilities with a positive sum, got {}", sum);
}

std::unique_ptr<Kernel> prepare_categories(const spec::RandomCategories& spec,
                                           const KernelRequest& request) {
  const Layout& weights = request.input(1);
  const int64_t categories = weights.shape.back();
  const int64_t rows = weights.size() / categories;
  return visit_real(weights.dtype, [&]<class T>() {
    const auto run = [=](const KernelArguments& arguments) {
      const Philox philox = Philox::from(arguments.input<uint64_t>(0));
      auto* sums = static_cast<double*>(arguments.scratch);
      for (int64_t row = 0; row < rows; ++row) {
        accumulate_weights(arguments.input<T>(1) + row * categories, categories, sums);
        parallel_for(spec.count, kGrain, [&](int64_t begin, int64_t end) {
          for (int64_t i = row * spec.count + begin; i < row * spec.count + end; ++i) {
            const double point = RandomStream(philox, i).uniform() * sums[categories - 1];
            arguments.output<int64_t>()[i] =
                std::upper_bound(sums, sums + categories - 1, point) - sums;
          }
        });
      }
    };
    return make_kernel(run, categories * sizeof(double));
  });
}

std::unique_ptr<Kernel> prepare_unique_zipfian(const spec::RandomUniqueZipfian& spec,
                                               const KernelRequest& /*request*/) {
  const int64_t bitmap_bytes = spec.limit / 8 + 1;
  const auto run = [=](const KernelArguments& arguments) {
    auto* seen = static_cast<uint8_t*>(arguments.scratch);
    const double log_range = std::log1p(static_cast<double>(spec.limit));
    for (int64_t row = 0; row < spec.rows; ++row) {
      std::memset(seen, 0, bitmap_bytes);
      RandomStream stream(Philox::from(arguments.input<uint64_t>(0)), row);
      int64_t draws = 0;
      for (int64_t found = 0; found < spec.count; ++draws) {
        const int64_t value =
            std::min(truncate_to_int64(std::expm1(stream.uniform() * log_range)), spec.limit - 1);
        const uint8_t bit = 1 << value % 8;
        if ((seen[value / 8] & bit) != 0) continue;
        seen[value / 8] |= bit;
        arguments.output<int64_t>(0)[row * spec.count + found++] = value;
      }
      arguments.output<int64_t>(1)[row] = draws;
    }
  };
  return make_kernel(run, bitmap_bytes);
}

const Registration<spec::RandomPerElement> kPerElement(prepare_per_element, has_real_parameters);
const Registration<spec::RandomCategories> kCategories(prepare_categories, has_real_parameters);
const Registration<spec::RandomUniqueZipfian> kUniqueZipfian(prepare_unique_zipfian, any_dtype);

}  // namespace
}  // namespace glueball::cpu

// Samplers that are functions of a key. They give what a GPU gives, and are its plain reference.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element_types.h"
#include "core/scalar/samplers.h"
#include "core/specs/random.h"
#include "core/thread_pool.h"
#include "cpu/random/parameters.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

using Fill = spec::RandomFill::Distribution;

constexpr int64_t kGrain = 1 << 10;

// In [0, 1), from the top `bits` of one word.
float fraction(const Philox& philox, int64_t word, int bits = 24) {
  return std::ldexp(static_cast<float>(philox.block(word / 4)[word % 4] >> (32 - bits)), -bits);
}

float draw_float(const spec::RandomFill& spec, const Philox& philox, int64_t i) {
  const auto first = static_cast<float>(spec.first.real());
  const auto second = static_cast<float>(spec.second.real());
  if (spec.distribution == Fill::kMask) return fraction(philox, i) < first ? second : 0;
  if (spec.distribution == Fill::kUniform) {
    return std::min(std::fma(fraction(philox, i), second - first, first),
                    std::nextafter(second, first));
  }
  // The Box-Muller transform. Of every 64 words, the first half give radii and the rest angles.
  constexpr int64_t kHalf = 32;
  const double radius = std::sqrt(-2 * std::log(fraction(philox, i & ~kHalf, 31) + 0x1p-32f));
  const double angle = std::numbers::pi * (2 * fraction(philox, i | kHalf) - 1);
  const double sample = radius * ((i & kHalf) == 0 ? std::cos(angle) : std::sin(angle));
  return static_cast<float>(first + second * sample);
}

double draw_double(const spec::RandomFill& spec, RandomStream stream) {
  const double first = spec.first.real();
  const double second = spec.second.real();
  if (spec.distribution == Fill::kNormal) return first + second * stream.normal();
  return std::min(first + (second - first) * stream.uniform(), std::nextafter(second, first));
}

std::unique_ptr<Kernel> prepare_fill(const spec::RandomFill& spec,
                                     const KernelRequest& /*request*/) {
  return make_kernel([spec](const KernelArguments& arguments) {
    const Philox philox = Philox::from(arguments.input<uint64_t>(0));
    parallel_for(spec.layout.size(), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (spec.layout.dtype == DType::kFloat32) {
          arguments.output<float>()[i] = draw_float(spec, philox, i);
        } else if (spec.layout.dtype == DType::kFloat64) {
          arguments.output<double>()[i] = draw_double(spec, {philox, i});
        } else {
          arguments.output<int64_t>()[i] =
              draw_integer({philox, i}, spec.first.integer(), spec.second.integer());
        }
      }
    });
  });
}

std::unique_ptr<Kernel> prepare_per_element(const spec::RandomPerElement& spec,
                                            const KernelRequest& request) {
  const bool is_gamma = spec.distribution == spec::RandomPerElement::Distribution::kGamma;
  const int64_t size = request.output().size();
  return visit_real(request.output().dtype, [&]<class T>() {
    return make_kernel([=](const KernelArguments& arguments) {
      const T* parameters = arguments.input<T>(1);
      check_parameters(is_gamma ? "gamma shape" : "Poisson rate", parameters, size);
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

const Registration<spec::RandomFill> kFill(prepare_fill, any_dtype);
const Registration<spec::RandomPerElement> kPerElement(prepare_per_element, has_real_parameters);
const Registration<spec::RandomCategories> kCategories(prepare_categories, has_real_parameters);
const Registration<spec::RandomUniqueZipfian> kUniqueZipfian(prepare_unique_zipfian, any_dtype);

}  // namespace
}  // namespace glueball::cpu

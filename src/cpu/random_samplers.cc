// Samplers that search or reject, and so give each element a stream of its own.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element_types.h"
#include "core/scalar/samplers.h"
#include "core/specs/random.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kGrain = 1 << 10;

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

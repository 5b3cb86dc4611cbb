// The kernels of the samplers that read twisters.
#include <cstring>
#include <numeric>

#include "core/element_types.h"
#include "cpu/random/distributions.h"
#include "cpu/random/parameters.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

using spec::Stream;

constexpr int64_t kWordsPerTask = 1 << 15;
constexpr int64_t kNormalsPerTask = 1 << 12;

// Calls `use(words, first, count)` with a word for each element: if `is_wide`, the second of its
// two.
template <class Use>
void in_tiles(const Draw& draw, bool is_wide, const Use& use) {
  constexpr int64_t kTile = 1024;
  const int64_t width = is_wide ? 2 : 1;
  draw.in_pieces(kWordsPerTask, [&](int64_t begin, int64_t end) {
    alignas(64) uint32_t words[2 * kTile];
    for (int64_t start = begin; start < end; start += kTile) {
      const int64_t count = std::min(kTile, end - start);
      draw.in_runs(start, start + count, [&](Twister& twister, int64_t first, int64_t last) {
        draw_words(twister, width * (last - first), words + width * (first - start));
      });
      for (int64_t i = 0; is_wide && i < count; ++i) words[i] = words[2 * i + 1];
      use(words, start, count);
    }
  });
}

void fill_normal_doubles(Twister& twister, int64_t count, bool uses_both, double mean,
                         double deviation, double* samples) {
  for (int64_t i = 0; i < count;) {
    const auto [first, second] = normal_pair<double>(twister);
    samples[i++] = first * deviation + mean;
    if (uses_both && i < count) samples[i++] = second * deviation + mean;
  }
}

void fill_normal(const spec::TwistedFill& spec, const Draw& draw, void* output) {
  const bool uses_both = spec.stream == Stream::kSerial;
  const double mean = spec.fill.first.real();
  const double deviation = spec.fill.second.real();
  draw.in_pieces(kNormalsPerTask, [&](int64_t begin, int64_t end) {
    draw.in_runs(begin, end, [&](Twister& twister, int64_t first, int64_t last) {
      if (spec.fill.layout.dtype == DType::kFloat64) {
        return fill_normal_doubles(twister, last - first, uses_both, mean, deviation,
                                   static_cast<double*>(output) + first);
      }
      draw_normals(twister, last - first, uses_both, static_cast<float>(mean),
                   static_cast<float>(deviation), static_cast<float*>(output) + first);
    });
  });
}

void fill_uniform(const spec::RandomFill& fill, const Draw& draw, void* output) {
  const double low = fill.first.real();
  const double high = fill.second.real();
  if (fill.layout.dtype == DType::kFloat32) {
    return in_tiles(draw, false, [&](const uint32_t* words, int64_t first, int64_t count) {
      words_to_uniform(words, count, static_cast<float>(low), static_cast<float>(high),
                       static_cast<float*>(output) + first);
    });
  }
  const double below_high = std::nextafter(high, low);
  draw.for_each([&](Twister& twister, int64_t i) {
    static_cast<double*>(output)[i] =
        std::min(low + (high - low) * twister.uniform<double>(), below_high);
  });
}

void fill_integers(const spec::TwistedFill& spec, const Draw& draw, void* output) {
  const auto low = static_cast<uint64_t>(spec.fill.first.integer());
  const uint64_t range = static_cast<uint64_t>(spec.fill.second.integer()) - low;
  const auto below = spec.stream == Stream::kSerial ? remainder_below : wide_integer_below;
  draw.for_each([&](Twister& twister, int64_t i) {
    static_cast<uint64_t*>(output)[i] = low + below(twister, range);
  });
}

std::unique_ptr<Kernel> prepare_fill(const spec::TwistedFill& spec,
                                     const KernelRequest& /*request*/) {
  return make_kernel([spec](const KernelArguments& arguments) {
    using Distribution = spec::RandomFill::Distribution;
    const Draw draw(spec.stream, spec.fill.layout.size());
    void* output = arguments.outputs[0];
    if (spec.fill.distribution == Distribution::kNormal) return fill_normal(spec, draw, output);
    if (spec.fill.distribution == Distribution::kIntegers) return fill_integers(spec, draw, output);
    fill_uniform(spec.fill, draw, output);
  });
}

// How many words have fractions that pass a test, which all the lower ones pass too.
template <class Test>
int64_t count_words(const Test& test) {
  int64_t count = 0;
  for (int64_t step = int64_t{1} << 32; step > 0; step /= 2) {
    const int64_t word = count + step - 1;
    if (word <= UINT32_MAX && test(fraction_of(static_cast<uint32_t>(word)))) count += step;
  }
  return count;
}

// It compares words, and never makes their fractions.
std::unique_ptr<Kernel> prepare_bits(const spec::RandomBits& spec, const KernelRequest& request) {
  const int64_t least = count_words([&](float fraction) { return fraction < spec.least; });
  const int64_t most = count_words([&](float fraction) { return fraction <= spec.most; }) - 1;
  return make_kernel([=, bytes = request.output().size()](const KernelArguments& arguments) {
    auto* bits = arguments.output<uint8_t>();
    const int64_t written = least <= most ? spec.count / 8 : 0;
    std::memset(bits + written, 0, bytes - written);
    in_tiles(Draw(spec.stream, spec.count), spec.is_wide,
             [&](const uint32_t* words, int64_t first, int64_t count) {
               if (least <= most) words_to_bits(words, count, least, most, bits + first / 8);
             });
  });
}

// In rounds, each of which draws for every element, and serves those that have no sample yet.
template <class T>
void fill_serial_gamma(Twister& twister, const T* shapes, int64_t count, double* chances,
                       T* samples) {
  constexpr T kMissing = -1;
  std::fill_n(samples, count, kMissing);
  for (int64_t missing = count; missing > 0;) {
    std::generate_n(chances, 2 * count, [&] { return twister.uniform<double>(); });
    for (int64_t i = 0; i < count; ++i) {
      const double normal = normal_pair<double>(twister).first;
      if (samples[i] != kMissing) continue;
      const Gamma<double> gamma(shapes[i]);
      if (gamma.candidate(normal) <= 0 || !gamma.accepts(normal, chances[2 * i])) continue;
      samples[i] = static_cast<T>(gamma.sample(normal, chances[2 * i + 1]));
      --missing;
    }
  }
}

template <class T>
void fill_poisson_of_gamma(const T* shapes, const T* scales, int64_t count, T* samples) {
  for (int64_t i = 0; i < count; ++i) {
    require(shapes[i] >= 0, "expected a gamma shape of 0 or more, got {}", shapes[i]);
  }
  check_parameters("gamma scale", scales, count);
  Draw(Stream::kLanes, count).for_each([&](Twister& twister, int64_t i) {
    const auto shape = static_cast<float>(shapes[i]);
    const double multiple = std::isinf(shape) ? 1 : Gamma<float>(shape).draw(twister);
    samples[i] = static_cast<T>(poisson(twister, multiple * scales[i]));
  });
}

std::unique_ptr<Kernel> prepare_per_element(const spec::TwistedPerElement& spec,
                                            const KernelRequest& request) {
  using Distribution = spec::TwistedPerElement::Distribution;
  const Distribution distribution = spec.distribution;
  const int64_t count = request.output().size();
  return visit_real(request.output().dtype, [&]<class T>() {
    const auto run = [=](const KernelArguments& arguments) {
      const T* parameters = arguments.input<T>(1);
      T* samples = arguments.output<T>();
      if (distribution == Distribution::kPoissonOfGamma) {
        return fill_poisson_of_gamma(parameters, arguments.input<T>(2), count, samples);
      }
      const bool is_poisson = distribution == Distribution::kPoisson;
      check_parameters(is_poisson ? "Poisson rate" : "gamma shape", parameters, count);
      if (distribution == Distribution::kSerialGamma) {
        return fill_serial_gamma(Draw(Stream::kSerial, count).serial(), parameters, count,
                                 static_cast<double*>(arguments.scratch), samples);
      }
      Draw(Stream::kLanes, count).for_each([&](Twister& twister, int64_t i) {
        samples[i] = is_poisson ? static_cast<T>(poisson(twister, parameters[i]))
                                : Gamma<T>(parameters[i]).draw(twister);
      });
    };
    const bool has_rounds = distribution == Distribution::kSerialGamma;
    return make_kernel(run, has_rounds ? 2 * count * sizeof(double) : 0);
  });
}

// Weights that sum to 1 but for rounding are taken as they are, and others in proportion.
template <class Real>
void choose_categories(Twister& twister, const double* sums, int64_t categories, int64_t count,
                       int64_t* chosen) {
  const double total = sums[categories - 1];
  const double scale = std::fabs(total - 1) < 1e-5 ? 1 : total;
  const auto share = [scale](double sum) { return static_cast<Real>(sum / scale); };
  for (int64_t i = 0; i < count; ++i) {
    // Both bounds keep it off weights of 0.
    const Real point =
        std::clamp(twister.uniform<Real>(), std::numeric_limits<Real>::min(), share(total));
    const auto falls_short = [&](double sum) { return share(sum) < point; };
    chosen[i] = std::partition_point(sums, sums + categories - 1, falls_short) - sums;
  }
}

std::unique_ptr<Kernel> prepare_categories(const spec::TwistedCategories& spec,
                                           const KernelRequest& request) {
  const Layout& weights = request.input(1);
  const int64_t categories = weights.shape.back();
  const int64_t rows = weights.size() / categories;
  const auto choose = spec.is_wide ? choose_categories<double> : choose_categories<float>;
  return visit_real(weights.dtype, [&]<class T>() {
    const auto run = [=](const KernelArguments& arguments) {
      const Draw draw(Stream::kSerial, rows * spec.count);
      auto* sums = static_cast<double*>(arguments.scratch);
      for (int64_t row = 0; row < rows; ++row) {
        accumulate_weights(arguments.input<T>(1) + row * categories, categories, sums);
        choose(draw.serial(), sums, categories, spec.count,
               arguments.output<int64_t>() + row * spec.count);
      }
    };
    return make_kernel(run, categories * sizeof(double));
  });
}

std::unique_ptr<Kernel> prepare_order(const spec::TwistedOrder& spec,
                                      const KernelRequest& /*request*/) {
  return make_kernel([spec](const KernelArguments& arguments) {
    using Method = spec::TwistedOrder::Method;
    auto* order = arguments.output<int64_t>();
    std::iota(order, order + spec.count, int64_t{0});
    const Draw draw(Stream::kSerial, spec.count);
    Twister& twister = draw.serial();
    if (spec.method == Method::kSplit) {
      for (int64_t i = spec.split; i < spec.count; ++i) {
        const auto other = static_cast<int64_t>(remainder_below(twister, i + 1));
        if (other < spec.split) std::swap(order[i], order[other]);
      }
      return;
    }
    for (int64_t step = 1; step < spec.count; ++step) {
      const int64_t i = spec.method == Method::kRising ? step : spec.count - step;
      std::swap(order[i], order[quotient_below(twister, i + 1)]);
    }
  });
}

const Registration<spec::TwistedFill> kFill(prepare_fill, any_dtype);
const Registration<spec::RandomBits> kBits(prepare_bits, any_dtype);
const Registration<spec::TwistedPerElement> kPerElement(prepare_per_element, has_real_parameters);
const Registration<spec::TwistedCategories> kCategories(prepare_categories, has_real_parameters);
const Registration<spec::TwistedOrder> kOrder(prepare_order, any_dtype);

}  // namespace
}  // namespace glueball::cpu

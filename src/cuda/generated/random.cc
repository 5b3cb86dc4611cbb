// Samplers.
#include "core/specs/random.h"

#include <cmath>

#include "core/check.h"
#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

constexpr std::string_view kFile = "random.cuh";

void write_random_fill(const spec::RandomFill& fill, const KernelRequest& /*request*/,
                       Recipe& recipe) {
  using Distribution = spec::RandomFill::Distribution;
  const int64_t count = fill.layout.size();
  const bool is_normal = fill.distribution == Distribution::kNormal;
  const auto launch = [&]<class T>(const std::string& name, int64_t threads, T first, T second) {
    device::FillParameters<T> p{count, first, second};
    if constexpr (std::is_floating_point_v<T>) p.below_second = std::nextafter(second, first);
    recipe.launch({kFile, name}, Grid::for_threads(threads), p, {input(0), output()});
  };
  if (fill.distribution == Distribution::kIntegers) {
    return launch("random_integers", count, fill.first.integer(), fill.second.integer());
  }
  if (fill.layout.dtype == DType::kFloat64) {
    return launch(instance("random_doubles", is_normal), count, fill.first.real(),
                  fill.second.real());
  }
  const auto first = static_cast<float>(fill.first.real());
  const auto second = static_cast<float>(fill.second.real());
  if (is_normal) return launch("random_normal", round_up(count, 64) / 8, first, second);
  launch(fill.distribution == Distribution::kMask ? "random_mask" : "random_uniform",
         divide_up(count, 4), first, second);
}

void write_random_per_element(const spec::RandomPerElement& sampler, const KernelRequest& request,
                              Recipe& recipe) {
  const bool is_gamma = sampler.distribution == spec::RandomPerElement::Distribution::kGamma;
  const device::DrawParameters p{
      .count = request.output().size(),
      .alarm = recipe.alarm(ErrorKind::kGeneral,
                            text("expected a finite {} of 0 or more, which element {{0}} is not",
                                 is_gamma ? "gamma shape" : "Poisson rate"))};
  recipe.launch({kFile, instance("random_per_element", request.output().dtype, is_gamma)},
                Grid::for_threads(p.count), p, {input(0), input(1), output()});
}

void write_random_categories(const spec::RandomCategories& sampler, const KernelRequest& request,
                             Recipe& recipe) {
  const Layout& weights = request.input(1);
  const int64_t categories = weights.shape.back();
  const Layout layout = Layout::row_major(weights.shape, DType::kFloat64);
  const Address sums = recipe.reserve(static_cast<int64_t>(layout.bytes()));
  add_running_sums(recipe, {layout, sums}, {weights, input(1)}, weights.rank() - 1);
  const device::Alarm alarm = recipe.alarm(
      ErrorKind::kGeneral,
      "expected probabilities of 0 or more with a positive sum, which those of row {0} are not");
  recipe.launch({kFile, instance("check_weights", weights.dtype)},
                Grid::for_threads(weights.size()),
                device::DrawParameters{weights.size(), divisor_of(categories), categories, alarm},
                {input(1), sums});
  const device::DrawParameters p{request.output().size(), divisor_of(sampler.count), categories};
  recipe.launch({kFile, "random_categories"}, Grid::for_threads(p.count), p,
                {input(0), sums, output()});
}

const Registration<spec::RandomFill> kRandomFill(generated<write_random_fill>);
const Registration<spec::RandomPerElement> kPerElement(generated<write_random_per_element>);
const Registration<spec::RandomCategories> kCategories(generated<write_random_categories>);

}  // namespace
}  // namespace glueball::cuda

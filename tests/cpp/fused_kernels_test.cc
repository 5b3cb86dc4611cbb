// Kernels that stand for several steps, against those steps, on every SIMD target.
#include "arrays.h"
#include "glueball/compiled_function.h"
#include "primitives/copies.h"
#include "primitives/descent.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/products.h"
#include "primitives/reduce.h"
#include "simd_targets.h"

namespace glueball::testing {
namespace {

Array widened(const Array& x) { return cast(x, DType::kFloat64); }
Array narrowed(const Array& x) { return cast(x, DType::kFloat32); }

// Against float64, for which no pass applies.
void expect_fused(const CompiledFunction::Function& function, const ArrayList& inputs,
                  std::string_view step) {
  ArrayList precise;
  for (const Array& input : inputs) precise.push_back(widened(input));
  const ArrayList expected = function(precise);
  on_every_simd_target([&] {
    const CompiledFunction compiled(function);
    const ArrayList results = compiled(inputs);
    for (size_t i = 0; i < results.size(); ++i) expect_near(results[i], narrowed(expected[i]));
    EXPECT_NE(compiled.describe().find(step), std::string::npos) << compiled.describe();
  });
}

Array planar(const Array& image, const Array& weight, int64_t stride = 1) {
  const int64_t padding = weight.extent(2) / 2;
  const int64_t groups = image.extent(1) / weight.extent(1);
  return convolution(image, weight, {{stride, stride}, {padding, padding}, {1, 1}, groups});
}

Array weight_of(const Shape& shape, int seed) { return as_parameter(random_floats(shape, seed)); }

TEST(FusedKernels, InvertedResidualMatchesItsConvolutions) {
  const ArrayList inputs = {random_floats({3, 11, 29, 37}, 1), weight_of({83, 11, 1, 1}, 2),
                            weight_of({83, 1, 3, 3}, 3), weight_of({11, 83, 1, 1}, 4)};
  for (const int64_t stride : {1, 2}) {
    const auto block = [stride](Arrays in) -> ArrayList {
      const Array wide = clip(planar(in[0], in[1]), 0, 6);
      return {planar(clip(planar(wide, in[2], stride), 0, 6), in[3])};
    };
    expect_fused(block, inputs, "depth_first");
  }
}

TEST(FusedKernels, AStemAndItsMaximaMatchTheirSteps) {
  const auto stem = [](Arrays in) -> ArrayList {
    const spec::Windows windows{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {21, 12}};
    const Array maxima = pool(tanh(planar(in[0], in[1], 2)), spec::Pool::Kind::kMax, windows);
    return {maxima, sum(maxima, {2, 3}, true)};
  };
  expect_fused(stem, {random_floats({2, 3, 83, 45}, 1), weight_of({19, 3, 3, 3}, 2)}, "stem");
}

TEST(FusedKernels, PartsOfAConcatenationMatchTheirCopies) {
  const auto branches = [](Arrays in) -> ArrayList {
    const Array x = planar(in[0], in[1]);
    return {concatenate({planar(x, in[2]), x, planar(x, in[3])}, 1)};
  };
  expect_fused(branches,
               {random_floats({2, 5, 13, 14}, 1), weight_of({21, 5, 1, 1}, 2),
                weight_of({19, 21, 3, 3}, 3), weight_of({21, 1, 5, 5}, 4)},
               "convolution");
}

TEST(FusedKernels, Float64ProductMatchesASumOfProducts) {
  const Array a = widened(random_floats({37, 53}, 1));
  const Array b = widened(random_floats({53, 41}, 2));
  const Array expected = sum(expand_dims(a, 2) * b, {1});
  on_every_simd_target([&] {
    const Array errors = abs(matmul(a, b) - expected);
    EXPECT_LT(reduce(Reduction::kMax, errors, {0, 1}).item().real(), 1e-13);
  });
}

// A step on a float32 weight, or on a float16 one with a master, and the same step in float64.
std::pair<Descent, Descent> twin_descents(const DescentRule& rule, int64_t size, bool has_master) {
  const DescentSettings settings{
      0.1, 0.01 * (size % 3), 0.5, 0.4, 0.9, 0.99, 1e-3, 3, 0.3, 0.05, 0.1, 20, 0.2, 0.004};
  const DType dtype = has_master ? DType::kFloat16 : DType::kFloat32;
  const Array weight = random_floats({size}, 1);
  const Array gradient = cast(random_floats({size}, 2), dtype);
  Descent own{&rule, settings, cast(weight, dtype), gradient, {}, has_master ? weight : Array()};
  Descent twin{&rule, settings, widened(weight), widened(gradient)};
  // They fall, so that a mean square exceeds the square of a mean, and keep clear of a sign's step.
  for (int state = 0; state < rule.state_count; ++state) {
    own.states.push_back(random_floats({size}, 3 + state) * 0.1 + 1.5 / (1 + 2 * state));
    twin.states.push_back(widened(own.states.back()));
  }
  for (int number = 0; number < rule.given_count(); ++number) {
    own.numbers.push_back(full({1}, 0.7 + number, DType::kFloat32, {}));
  }
  twin.numbers = own.numbers;
  return {own, twin};
}

TEST(FusedKernels, EveryDescentRuleMatchesItsFloat64Composition) {
  on_every_simd_target([] {
    for (const DescentRule& rule : descent_rules()) {
      if (rule.has_noise) continue;  // the dtypes draw other numbers
      SCOPED_TRACE(rule.name);
      std::vector<Descent> fused;
      std::vector<Descent> composed;
      for (const bool has_master : {false, true}) {
        for (const int64_t size : {1, 0, 38, 40'003, 5}) {
          auto [own, twin] = twin_descents(rule, size, has_master);
          fused.push_back(std::move(own));
          composed.push_back(std::move(twin));
        }
      }
      descend(fused);
      descend(composed);
      for (size_t i = 0; i < fused.size(); ++i) {
        const Array& master = fused[i].master;
        expect_near(master ? master : fused[i].weight, narrowed(composed[i].weight));
        if (master) expect_near(narrowed(fused[i].weight), narrowed(cast(master, DType::kFloat16)));
        for (int state = 0; state < rule.state_count; ++state) {
          expect_near(fused[i].states[state], narrowed(composed[i].states[state]));
        }
      }
    }
  });
}

}  // namespace
}  // namespace glueball::testing

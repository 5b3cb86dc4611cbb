// Kernels that stand for several steps, against those steps, on every SIMD target.
#include "arrays.h"
#include "glueball/compiled_function.h"
#include "primitives/copies.h"
#include "primitives/descent.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"
#include "primitives/reduce.h"
#include "simd_targets.h"

namespace glueball::testing {
namespace {

Array widened(const Array& x) { return cast(x, DType::kFloat64); }
Array narrowed(const Array& x) { return cast(x, DType::kFloat32); }

TEST(FusedKernels, InvertedResidualMatchesItsConvolutions) {
  constexpr int64_t kNarrow = 11;
  constexpr int64_t kWide = 83;
  const ArrayList inputs = {random_floats({3, kNarrow, 29, 37}, 1),
                            as_parameter(random_floats({kWide, kNarrow, 1, 1}, 2)),
                            as_parameter(random_floats({kWide, 1, 3, 3}, 3)),
                            as_parameter(random_floats({kNarrow, kWide, 1, 1}, 4))};
  for (const int64_t stride : {1, 2}) {
    const auto block = [stride](Arrays in) -> ArrayList {
      const spec::ConvolutionGeometry pointwise{{1, 1}, {0, 0}, {1, 1}};
      const spec::ConvolutionGeometry depthwise{{stride, stride}, {1, 1}, {1, 1}, kWide};
      const Array wide = clip(convolution(in[0], in[1], pointwise), 0, 6);
      return {convolution(clip(convolution(wide, in[2], depthwise), 0, 6), in[3], pointwise)};
    };
    ArrayList precise;
    for (const Array& input : inputs) precise.push_back(widened(input));
    const Array expected = narrowed(block(precise)[0]);
    on_every_simd_target([&] {
      const CompiledFunction compiled(block);
      expect_near(compiled(inputs)[0], expected);
      EXPECT_NE(compiled.describe().find("depth_first"), std::string::npos);
    });
  }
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

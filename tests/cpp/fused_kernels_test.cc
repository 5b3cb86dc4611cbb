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
      EXPECT_NE(compiled.describe().find("inverted_residual"), std::string::npos);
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

TEST(FusedKernels, DescentMatchesItsFloat64Composition) {
  const DescentSettings settings{0.5, 0.4, 0.9, 0.99, 1e-8};
  on_every_simd_target([&] {
    for (const DescentRule rule : {DescentRule::kPlain, DescentRule::kMomentum,
                                   DescentRule::kNesterov, DescentRule::kAdam}) {
      std::vector<Descent> fused;
      std::vector<Descent> composed;
      for (const int64_t size : {1, 37, 70'001}) {
        Descent& descent = fused.emplace_back(
            Descent{rule, random_floats({size}, 1), random_floats({size}, 2), {}, 0.1, 0.01});
        Descent& twin = composed.emplace_back(
            Descent{rule, widened(descent.weight), widened(descent.gradient), {}, 0.1, 0.01});
        for (int state = 0; state < state_count(rule); ++state) {
          twin.states.push_back(
              widened(descent.states.emplace_back(random_floats({size}, 3 + state) + 1.5)));
        }
      }
      descend(settings, fused);
      descend(settings, composed);
      for (size_t i = 0; i < fused.size(); ++i) {
        expect_near(fused[i].weight, narrowed(composed[i].weight));
        for (int state = 0; state < state_count(rule); ++state) {
          expect_near(fused[i].states[state], narrowed(composed[i].states[state]));
        }
      }
    }
  });
}

}  // namespace
}  // namespace glueball::testing

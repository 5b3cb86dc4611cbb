// The attention kernels against their decompositions.
#include "primitives/attention.h"

#include "arrays.h"
#include "cpu/products/narrow/instructions.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/primitive.h"
#include "simd_targets.h"

namespace glueball::testing {
namespace {

using Kind = spec::Adjustment::Kind;

struct Extents {
  int64_t heads, queries, keys, key_width, value_width;
};
constexpr Extents kExtents[] = {
    {6, 1, 37, 16, 32}, {2, 3, 530, 7, 5}, {1, 160, 70, 66, 81}, {3, 25, 1031, 8, 16}};

// Rows of different heads alternate in memory.
Array interleaved(int64_t heads, int64_t rows, int64_t columns, unsigned seed, DType dtype) {
  return swap_axes(cast(random_floats({rows, heads, columns}, seed), dtype), 0, 1);
}

// A kernel takes no float64, and a decomposition takes anything.
void expect_decomposition(const std::function<ArrayList(Arrays)>& apply, Arrays inputs,
                          float tolerance) {
  ArrayList wide;
  for (const Array& input : inputs) {
    wide.push_back(input.dtype() == DType::kUInt8 ? input : cast(input, DType::kFloat64));
  }
  const ArrayList expected = apply(wide);
  on_every_simd_target([&] {
    const ArrayList results = apply(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto got = cast(results[i], DType::kFloat32).to_vector<float>();
      const auto wanted = cast(expected[i], DType::kFloat32).to_vector<float>();
      for (size_t j = 0; j < got.size(); ++j) {
        ASSERT_NEAR(got[j], wanted[j], tolerance * (1 + std::abs(wanted[j]))) << i << ", " << j;
      }
    }
  });
}

void check(const Extents& extents, DType dtype, float tolerance) {
  const auto [heads, m, n, key_width, value_width] = extents;
  SCOPED_TRACE(::testing::Message() << m << " queries, " << n << " keys");
  const Shape scores = {heads, m, n};
  const auto spread = [&](const Array& x) { return broadcast_to(x, scores); };
  const Array positions = spread(arange(0, 1, n, DType::kFloat32, {}));
  const Array lengths = spread(abs(random_floats({heads, m, 1}, 4)) * n);
  const Array dropout = interleaved(heads, m, n, 5, dtype);
  const Array mask = spread(test(ElementOp::kGreater, random_floats({heads, 1, n}, 6), 0.5));
  const Array bits =
      cast(abs(random_floats({1, 1, heads * m * n / 8 + 9}, 9)) * 255, DType::kUInt8);
  ArrayList inputs = {interleaved(heads, m, key_width, 1, dtype),
                      interleaved(heads, n, key_width, 2, dtype),
                      interleaved(heads, n, value_width, 3, dtype),
                      spread(swap_axes(random_floats({n, m}, 7), 0, 1)),
                      positions,
                      lengths,
                      mask,
                      dropout,
                      bits};
  const spec::Attention forward = {
      0.7f,
      {{Kind::kScale, -2}, {Kind::kAdd, -1}, {Kind::kKeepLess, -1e9f}},
      {{Kind::kKeepNonzero, 0, true}, {Kind::kMultiply}, {Kind::kDrop, 1.5f}},
      Layout::in_order({heads, m, value_width}, {1, 0, 2}, dtype)};
  expect_decomposition([&](Arrays in) -> ArrayList { return {attention(forward, in)}; }, inputs,
                       tolerance);

  for (const Array& more : {dropout, positions, lengths}) inputs.push_back(more);
  inputs.push_back(interleaved(heads, m, value_width, 8, dtype));
  const spec::AttentionGradient backward = {
      forward,
      {{Kind::kMultiply}},
      {{Kind::kKeepLessEqual}, {Kind::kScale, -2}},
      {inputs[0].layout(), Layout::in_order(inputs[1].shape(), {0, 2, 1}, dtype),
       Layout::row_major(inputs[2].shape(), dtype)}};
  expect_decomposition([&](Arrays in) { return attention_gradient(backward, in); }, inputs,
                       tolerance);
}

TEST(Attention, Float32) {
  for (const Extents& extents : kExtents) check(extents, DType::kFloat32, 2e-5f);
}

TEST(Attention, BFloat16) {
  using enum cpu::DotRoute;
  for (const Extents& extents : kExtents) check(extents, DType::kBFloat16, 1e-2f);
  for (const cpu::DotRoute route : {kPlain, kAvx512StandIn, kArmStandIn}) {
    const cpu::DotRouteScope scope(route);
    check({2, 9, 531, 6, 70}, DType::kBFloat16, 1e-2f);
  }
}

}  // namespace
}  // namespace glueball::testing

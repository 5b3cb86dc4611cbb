// The strided kernels against plain loops, on every SIMD target, with ragged sizes and odd layouts.
#include "primitives/elementwise.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "core/axes.h"
#include "core/element_types.h"
#include "cpu/loops.h"
#include "primitives/copies.h"
#include "primitives/reduce.h"
#include "primitives/write.h"
#include "simd_targets.h"

namespace glueball {
namespace {

using enum ElementOp;
using Values = std::vector<double>;

// Calls `visit(offset)` for each element in row-major order.
template <class Visit>
void for_each_offset(const Layout& layout, Visit visit) {
  const int rank = layout.rank();
  std::vector<int64_t> position(rank);
  const int64_t* extents = layout.shape.data();
  const int64_t* strides = layout.strides.data();
  int64_t* index = position.data();
  int64_t offset = 0;
  for (int64_t left = layout.size(); left > 0; --left) {
    visit(offset);
    for (int axis = rank - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
}

// Read without any kernel.
Values values_of(const Array& x, const Shape& shape) {
  Values values(element_count(shape));
  double* next = values.data();
  visit_dtype(x.dtype(), [&]<class T>() {
    const T* elements = static_cast<const T*>(x.data());
    for_each_offset(broadcast_layout(x.layout(), shape),
                    [&](int64_t offset) { *next++ = convert<double>(elements[offset]); });
  });
  return values;
}
Values values_of(const Array& x) { return values_of(x, x.shape()); }

// Small whole numbers, which every dtype holds and sums exactly, in layouts of every kind.
class Sampler {
 public:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Array dense(const Shape& shape, DType dtype) {
    Ints order = axis_range(0, static_cast<int>(shape.size()));
    if (below(2) == 0) std::shuffle(order.begin(), order.end(), random_);
    Array x = Array::empty(Layout::in_order(shape, order, dtype));
    visit_dtype(dtype, [&]<class T>() {
      T* elements = static_cast<T*>(x.begin_overwrite());
      for (int64_t i = x.size(); i-- > 0;) elements[i] = convert<T>(below(100));
    });
    return x;
  }

  // One axis may have gaps, or run backwards.
  Array strided(const Shape& shape, DType dtype) {
    if (shape.empty() || below(2) == 0) return dense(shape, dtype);
    const int64_t axis = below(std::ssize(shape));
    const int64_t step = Ints{1, 2, -1}[below(3)];
    Shape whole = shape;
    whole[axis] = shape[axis] * std::abs(step) + 3;
    Ranges ranges;
    for (const int64_t extent : shape) ranges.push_back({0, extent, 1});
    ranges[axis] = {step > 0 ? 1 : shape[axis], shape[axis], step};
    return slice(dense(whole, dtype), ranges);
  }

  Array broadcastable(Shape shape, DType dtype) {
    if (below(2) == 0) {
      for (int64_t& extent : shape) extent = below(2) == 0 ? 1 : extent;
    }
    return strided(shape, dtype);
  }

 private:
  std::minstd_rand random_;
};

const std::vector<Shape> kShapes = {
    {},         {5},           {2, 2},         {67, 3},  {50, 2},   {3, 37, 4},
    {3, 67},    {19, 50},      {9, 131},       {5, 530}, {130, 17}, {2, 3, 2, 7},
    {4, 3, 70}, {3, 7, 7, 33}, {2, 1, 300, 5}, {40001},  {257, 290}};

// Large shapes are for the tiles and the threads, and get fewer layouts.
template <class Check>
void on_many_layouts(const Check& check) {
  Sampler sampler;
  on_every_simd_target([&] {
    for (const Shape& shape : kShapes) {
      SCOPED_TRACE(to_string(shape));
      for (int round = element_count(shape) > 10000 ? 2 : 10; round > 0; --round) {
        check(sampler, shape);
      }
    }
  });
}

DType any_dtype(Sampler& sampler) { return static_cast<DType>(sampler.below(kDTypeCount)); }
DType common_dtype(Sampler& sampler) {
  constexpr DType kOthers[] = {DType::kFloat64, DType::kInt32, DType::kInt16, DType::kUInt64};
  return sampler.below(3) != 0 ? DType::kFloat32 : kOthers[sampler.below(4)];
}

TEST(Copy, MovesAndCastsBetweenAnyLayouts) {
  on_many_layouts([](Sampler& sampler, const Shape& shape) {
    const DType from = sampler.below(2) == 0 ? DType::kFloat32 : any_dtype(sampler);
    const DType to = sampler.below(2) == 0 ? from : any_dtype(sampler);
    const Array x = sampler.broadcastable(shape, from);
    Values expected = values_of(x, shape);
    if (to == DType::kBool) {
      for (double& value : expected) value = value != 0 ? 1 : 0;
    }
    ASSERT_TRUE(values_of(copy_as(x, sampler.dense(shape, to).layout())) == expected);
  });
}

TEST(Copy, TransposesEveryWidthAndChannelCount) {
  Sampler sampler;
  on_every_simd_target([&] {
    for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kFloat32, DType::kFloat64}) {
      for (const int64_t channels : {2, 3, 4, 9, 16, 35}) {
        const Array x = row_major(sampler.dense({2, channels, 7, 11}, dtype));
        ASSERT_TRUE(values_of(channels_last(x)) == values_of(x));
        ASSERT_TRUE(values_of(row_major(channels_last(x))) == values_of(x));
      }
    }
  });
}

TEST(Copy, WritesOnlyThePartThatIsSelected) {
  Sampler sampler;
  on_every_simd_target([&] {
    for (const int64_t step : {1, 2}) {
      for (const DType dtype : {DType::kFloat32, DType::kUInt8}) {
        const Array target = sampler.dense({40, 50}, DType::kFloat32);
        const Array part = sampler.dense({38, 21}, dtype);
        Values expected = values_of(target);
        const Values written = values_of(part);
        for (int i = 0; i < 38 * 21; ++i)
          expected[(1 + i / 21) * 50 + 2 + i % 21 * step] = written[i];
        assign_slice(target, {{1, 38, 1}, {2, 21, step}}, part);
        ASSERT_TRUE(values_of(target) == expected);
      }
    }
  });
}

TEST(Map, BroadcastsOperandsOfAnyLayout) {
  on_many_layouts([](Sampler& sampler, const Shape& shape) {
    const DType dtype = common_dtype(sampler);
    const Array a = sampler.strided(shape, dtype);
    const Array b = sampler.broadcastable(shape, dtype);
    const Array c = sampler.broadcastable(shape, dtype);
    const Values bs = values_of(b, shape);
    const Values cs = values_of(c, shape);
    Values sums = values_of(a);
    Values choices = sums;
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] += bs[i] * cs[i];
      choices[i] = bs[i] < cs[i] ? choices[i] : cs[i];
    }
    ASSERT_TRUE(values_of(multiply_add(b, c, a)) == sums);
    ASSERT_TRUE(values_of(select(test(kLess, b, c), a, c)) == choices);
    const Array target = copy_as(a, sampler.dense(shape, dtype).layout());
    update(target, kAdd, b * c);
    ASSERT_TRUE(values_of(target) == sums);
  });
}

// These are large enough to bypass the caches.
TEST(Map, StreamsLargeResults) {
  constexpr int64_t kRows = 4112;
  constexpr int64_t kColumns = 2056;
  const Array x = reshape(arange(0, 1, kRows * kColumns, DType::kFloat32, {}), {kRows, kColumns});
  const auto all_equal = [](const Array& a, const Array& b) {
    return reduce(Reduction::kMin, map(kEqual, a, b), {0, 1}).item().real() == 1;
  };
  on_every_simd_target([&] {
    const Array flipped = row_major(transpose(x, {1, 0}));
    EXPECT_EQ(static_cast<const float*>(flipped.data())[kRows * kColumns - 2],
              (kRows - 1) * kColumns - 1);
    EXPECT_TRUE(all_equal(flipped, transpose(x, {1, 0})));
    EXPECT_TRUE(all_equal(x - slice_axis(x, 1, 0, 1), slice_axis(x, 0, 0, 1)));
  });
}

TEST(Map, KeepsTheAxisOrderOfTheLargestOperand) {
  const Array image = channels_last(Sampler().dense({2, 3, 4, 5}, DType::kFloat32));
  const Array bias = full({3, 1, 1}, 1, DType::kFloat32, {});
  EXPECT_TRUE((bias + image).layout().is_channels_last());
  EXPECT_TRUE((ones_like(image) * image).layout().is_channels_last());
}

TEST(FusedMap, EqualsItsSteps) {
  on_many_layouts([](Sampler& sampler, const Shape& shape) {
    const Array a = sampler.broadcastable(shape, DType::kFloat32);
    const Array b = sampler.broadcastable(shape, DType::kFloat32);
    const Array c = sampler.broadcastable(shape, DType::kFloat32);
    spec::FusedMap program;
    program.instructions = {{kSquare, {1}}, {kSubtract, {0, 3}}, {kMultiply, {4, 4}},
                            {kArctan, {2}}, {kMaximum, {5, 6}},  {kAdd, {7, 3}}};
    program.results = {8, 4, 0, 8};
    const ArrayList results =
        fused_map(program, {a, b, c}, sampler.dense(shape, DType::kFloat32).layout());
    const Array difference = a - square(b);
    const Array last = maximum(difference * difference, map(kArctan, {c})) + square(b);
    const Array expected[] = {last, difference, a, last};
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_TRUE(values_of(results[i]) == values_of(expected[i], shape)) << i;
    }
  });
}

// Special values, then bit patterns of every exponent, then the range where most functions bend.
std::vector<float> awkward_floats() {
  std::vector<float> values = {0, -0.0f, 1, -1, 0.5, -0.5, 1.5, 2.5, 0.49999997f, 88.7f, 89};
  values.insert(values.end(), {INFINITY, -INFINITY, NAN, 8388609, 1e-40f, -100});
  for (uint64_t bits = 0; bits >> 32 == 0; bits += 4000037) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -700; i < 700; ++i) values.push_back(static_cast<float>(i) / 67);
  return values;
}

// The scalar loops go through the C library, which makes them the reference.
void expect_functions_hold(DType dtype, double tolerance) {
  std::vector<float> values = awkward_floats();
  const Array x = cast(Array::from_vector(values, {std::ssize(values)}), dtype);
  // Special values meet each other, and then ordinary ones do.
  std::rotate(values.begin(), values.begin() + 2, values.begin() + 17);
  std::shuffle(values.begin() + 100, values.end(), std::minstd_rand());
  const Array other = cast(Array::from_vector(values, x.shape()), dtype);
  const bool is_narrow = dtype == DType::kFloat32;
  for (int number = 0; number < static_cast<int>(kSelect); ++number) {
    const auto op = static_cast<ElementOp>(number);
    if (op == kBitwiseNot || (op >= kBitwiseAnd && op <= kLcm)) continue;
    SCOPED_TRACE(to_string(op));
    const bool is_gradient = op >= kReluGradient && op <= kGeluGradient;
    ArrayList operands = {x};
    if (operand_count(op) == 2)
      operands.insert(operands.begin(), is_gradient ? ones_like(x) : other);
    const Values first = values_of(operands.front());
    const Values last = values_of(operands.back());
    const void* inputs[] = {first.data(), last.data()};
    Values exact(first.size());
    cpu::scalar_loop(op, DType::kFloat64)(inputs, exact.data(), std::ssize(exact), 0);
    const Values expected = values_of(cast(Array::from_vector(exact, x.shape()), dtype));
    const double floor = op == kGelu || is_gradient ? 0.75 * tolerance : is_narrow ? 1e-37 : 0;
    on_every_simd_target([&] {
      const Values actual = values_of(map(op, operands));
      for (size_t i = 0; i < actual.size(); ++i) {
        if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
          continue;
        ASSERT_NEAR(actual[i], expected[i], tolerance * std::abs(expected[i]) + floor)
            << "at " << first[i] << ", " << last[i];
      }
    });
  }
}

TEST(Map, Float32FunctionsHoldOnTheirWholeDomains) { expect_functions_hold(DType::kFloat32, 4e-7); }
TEST(Map, Float64FunctionsHoldOnTheirWholeDomains) {
  expect_functions_hold(DType::kFloat64, 1e-15);
}

TEST(Map, WholeLogarithmsAndPowersAreExact) {
  const Array exponents = arange(0, 1, 11, DType::kFloat32, {});
  on_every_simd_target([&] {
    EXPECT_EQ(values_of(map(kLog2, {power(2, exponents)})), values_of(exponents));
    EXPECT_EQ(values_of(map(kLog10, {power(10, exponents)})), values_of(exponents));
    EXPECT_EQ(values_of(map(kCbrt, {power(exponents, 3)})), values_of(exponents));
    EXPECT_EQ(values_of(power(-3, exponents))[9], -19683);
  });
}

TEST(Copy, CastsAwkwardFloatsAsConvertDoes) {
  const std::vector<float> values = awkward_floats();
  const Array x = Array::from_vector(values, {std::ssize(values)});
  on_every_simd_target([&] {
    for (int code = 0; code < kDTypeCount; ++code) {
      const Values actual = values_of(cast(cast(x, static_cast<DType>(code)), DType::kFloat32));
      visit_dtype(static_cast<DType>(code), [&]<class T>() {
        for (size_t i = 0; i < values.size(); ++i) {
          const auto expected = convert<float>(convert<T>(values[i]));
          if (std::isnan(expected) && std::isnan(actual[i])) continue;
          ASSERT_EQ(actual[i], expected) << values[i] << " as dtype " << code;
        }
      });
    }
  });
}

TEST(Reduce, TakesAnyAxesOfAnyLayout) {
  on_many_layouts([](Sampler& sampler, const Shape& shape) {
    const DType dtype = sampler.below(4) == 0 ? DType::kFloat64 : DType::kFloat32;
    const Array x = broadcast_to(sampler.broadcastable(shape, dtype), shape);
    Ints axes;
    Shape kept = shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (sampler.below(2) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    const Values values = values_of(x);
    Values sums(element_count(kept));
    Values least(sums.size(), INFINITY);
    const double* next = values.data();
    for_each_offset(broadcast_layout(Layout::row_major(kept, dtype), shape), [&](int64_t result) {
      sums[result] += *next;
      least[result] = std::min(least[result], *next++);
    });
    ASSERT_TRUE(values_of(sum(x, axes)) == sums) << to_string(axes);
    ASSERT_TRUE(values_of(reduce(Reduction::kMin, x, axes)) == least) << to_string(axes);
  });
}

TEST(Reduce, FindsTheFirstExtreme) {
  on_many_layouts([](Sampler& sampler, const Shape& shape) {
    if (shape.empty()) return;
    const Array x = sampler.strided(shape, common_dtype(sampler));
    const int axis = static_cast<int>(sampler.below(x.rank()));
    const Values lines = values_of(move_axis(x, axis, -1));
    Values highest;
    Values lowest;
    for (auto line = lines.begin(); line != lines.end(); line += shape[axis]) {
      highest.push_back(std::max_element(line, line + shape[axis]) - line);
      lowest.push_back(std::min_element(line, line + shape[axis]) - line);
    }
    ASSERT_TRUE(values_of(arg_reduce(Reduction::kMax, x, axis)) == highest);
    ASSERT_TRUE(values_of(arg_reduce(Reduction::kMin, x, axis)) == lowest);
  });
}

TEST(Reduce, LetsNanWin) {
  std::vector<float> values(70 * 70, 1);
  for (int i = 0; i < 70; ++i) values[i * 71] = NAN;
  const Array x = Array::from_vector(values, {70, 70});
  Values diagonal(70);
  std::iota(diagonal.begin(), diagonal.end(), 0);
  on_every_simd_target([&] {
    for (const Reduction extreme : {Reduction::kMax, Reduction::kMin}) {
      for (const int axis : {0, 1}) {
        EXPECT_EQ(values_of(map(kIsNan, {reduce(extreme, x, {axis})})), Values(70, 1));
        EXPECT_EQ(values_of(arg_reduce(extreme, x, axis)), diagonal);
      }
    }
  });
}

TEST(Reduce, SumsLongAxesAccurately) {
  constexpr int64_t kCount = 1 << 21;
  const Array tenths = row_major(full({kCount, 2}, 0.1, DType::kFloat32, {}));
  on_every_simd_target([&] {
    EXPECT_NEAR(values_of(sum(tenths, {0}))[1] / kCount, 0.1, 5e-7);
    EXPECT_NEAR(values_of(sum(tenths, {0, 1}))[0] / kCount, 0.2, 1e-6);
  });
}

}  // namespace
}  // namespace glueball

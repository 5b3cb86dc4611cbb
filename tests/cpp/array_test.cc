#include "arrays.h"
#include "core/buffer.h"
#include "core/element_types.h"
#include "core/host_allocator.h"
#include "ops/tensor/subscript.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/write.h"

namespace glueball::testing {
namespace {

Array counting(const Shape& shape) {
  return reshape(arange(0, 1, element_count(shape), DType::kFloat32, {}), shape);
}

TEST(Array, ViewsShareMemoryUntilEitherSideIsWritten) {
  const Array a = counting({2, 2});
  const Array b = transpose(a, {1, 0});
  EXPECT_EQ(a.data(), b.data());
  update(a, ElementOp::kAdd, scalar_like(10, a));
  expect_values(b, {0, 2, 1, 3});
  assign_slice(b, {{0, 1, 1}}, scalar_like(-1, b));
  expect_values(a, {10, 11, 12, 13});
  expect_values(b, {-1, -1, 1, 3});
}

TEST(Array, AliasesStayTogetherWhenTheirBufferIsUnshared) {
  const Array a = counting({3, 2});
  const Array row = alias(a, {2}, 2);
  const Array before = a.lazy_copy();
  assign(row, floats({7, 8}, {2}));
  expect_values(a, {0, 1, 7, 8, 4, 5});
  expect_values(before, {0, 1, 2, 3, 4, 5});
  assign(a, floats({5, 4, 3, 2, 1, 0}, {3, 2}));
  expect_values(row, {3, 2});
}

TEST(Array, AnAliasOfAStridedArrayWritesThrough) {
  const Array a = transpose(counting({2, 3}), {1, 0});
  assign_slice(alias(a, {6}), {{1, 1, 1}}, scalar_like(9, a));
  expect_values(a, {0, 9, 1, 4, 2, 5});
}

TEST(Array, OverlappingAssignmentReadsTheOldValues) {
  const Array a = counting({5});
  assign_slice(a, {{1, 4, 1}}, alias(a, {4}));
  expect_values(a, {0, 0, 1, 2, 3});
}

TEST(Array, WritingOneElementOfAFilledArrayLeavesTheRest) {
  const Array a = full({3}, 2, DType::kFloat32, {});
  assign_slice(a, {{1, 1, 1}}, scalar_like(5, a));
  expect_values(a, {2, 5, 2});
}

TEST(Array, ExposedMemoryIsWrittenInPlaceAndNeverSharedLazily) {
  std::vector<float> memory = {1, 2};
  bool is_released = false;
  {
    const Array a =
        Array::wrap(memory.data(), {2}, DType::kFloat32, {}, [&] { is_released = true; });
    const Array copy = a.lazy_copy();
    assign(a, floats({3, 4}, {2}));
    EXPECT_EQ(memory, (std::vector<float>{3, 4}));
    expect_values(copy, {1, 2});
  }
  EXPECT_TRUE(is_released);
}

TEST(Array, EveryWriteChangesTheVersion) {
  const Array a = counting({4});
  const uint64_t before = a.buffer()->version();
  EXPECT_EQ(a.buffer()->version(), before);
  assign(alias(a, {1}, 3), scalar_like(0, a));
  EXPECT_NE(a.buffer()->version(), before);
}

TEST(Layout, ReshapeIsAViewExactlyWhenItKeepsTheValues) {
  const Array a = transpose(counting({2, 3, 4}), {2, 0, 1});
  EXPECT_TRUE(a.layout().reshaped({2, 2, 6}));
  EXPECT_FALSE(a.layout().reshaped({8, 3}));
  for (const Shape& shape : {Shape{2, 2, 6}, Shape{8, 3}, Shape{4, 1, 3, 2}, Shape{24}}) {
    expect_values(reshape(a, shape), a.to_vector<float>());
  }
}

TEST(Layout, ImpossibleSizesThrow) {
  EXPECT_THROW(Array::empty({-1}, DType::kFloat32), Error);
  EXPECT_THROW(Array::empty({int64_t{1} << 40, int64_t{1} << 40}, DType::kFloat32), Error);
  EXPECT_THROW(Array::empty({int64_t{1} << 58}, DType::kFloat32), Error);
}

TEST(Float16, EveryFiniteValueSurvivesAndTiesGoToEven) {
  for (uint16_t bits = 0; bits <= 0x7C00; ++bits) {
    ASSERT_EQ(Float16(static_cast<float>(std::bit_cast<Float16>(bits))).bits, bits);
  }
  EXPECT_EQ(static_cast<float>(Float16(2049.0F)), 2048.0F);
  EXPECT_EQ(static_cast<float>(Float16(2051.0F)), 2052.0F);
  EXPECT_TRUE(std::isinf(static_cast<float>(Float16(65520.0F))));
}

TEST(Allocator, ReusesBlocksAndBoundsWhatItKeeps) {
  const void* first = Array::empty({1000}, DType::kFloat32).data();
  EXPECT_EQ(Array::empty({1000}, DType::kFloat32).data(), first);
  for (int64_t size = 1 << 10; size < 1 << 25; size += size / 8)
    Array::empty({size}, DType::kUInt8);
  EXPECT_LT(host_memory().cached, 2 * host_memory().peak_in_use + (16 << 20));
}

// Otherwise a loop that reads and writes columns would copy the whole array on every turn.
TEST(Subscript, AColumnLeavesItsArrayFreeToBeWrittenInPlace) {
  const Array x = Array::from_vector(std::vector<float>(64 * 64, 1), {64, 64});
  const void* before = x.data();
  const Subscript key[] = {{Subscript::Kind::kSlice}, {Subscript::Kind::kInteger, 3}};

  const Array column = subscript(x, key, false);
  assign_subscript(x, key, Array::scalar(2, DType::kFloat32));

  EXPECT_EQ(x.data(), before);
  EXPECT_EQ(column.to_vector<float>(), std::vector<float>(64, 1));
  EXPECT_EQ(subscript(x, key, false).to_vector<float>(), std::vector<float>(64, 2));
}

}  // namespace
}  // namespace glueball::testing

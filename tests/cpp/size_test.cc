#include "trace/size.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "trace/derived_size.h"

namespace glueball {
namespace {

TEST(Size, HasOneNormalForm) {
  const Size n = Size::named(0);
  const Size m = Size::named(1);
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ((n * 6 + 4) / 2, n * 3 + 2);
  EXPECT_EQ(((n + 1) / 2 + 1) / 2, (n + 3) / 4);
  EXPECT_EQ(n * m * 4 / (m * 2), n * 2);
  EXPECT_EQ(least(n, m), least(m, n));
  EXPECT_EQ(least(n, 1), 1);
  EXPECT_EQ(least(least(n, 3), 5), least(n, 3));
  EXPECT_NE(least(Size::named(0, 0), 1), 1);
  EXPECT_EQ(to_string(n * m * 2 + least(m, 512) - 1), "2*n0*n1 + min(n1, 512) - 1");
}

// A formula, and what plain arithmetic gives.
struct Worked {
  Size formula;
  int64_t value;
};

Worked random_size(std::mt19937& random, const std::vector<int64_t>& values, int depth) {
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  if (depth == 0) {
    const int64_t name = below(std::ssize(values));
    const int64_t constant = below(12) - 4;
    return below(3) == 0 ? Worked{constant, constant} : Worked{Size::named(name), values[name]};
  }
  const auto [a, x] = random_size(random, values, depth - 1);
  const auto [b, y] = random_size(random, values, static_cast<int>(below(depth)));
  const auto quotient = [](int64_t top, int64_t bottom) {
    return static_cast<int64_t>(std::floor(static_cast<double>(top) / static_cast<double>(bottom)));
  };
  const int64_t divisor = 1 + below(6);
  const Worked choices[] = {
      {a + b, x + y},
      {a - b, x - y},
      {a * b, x * y},
      {a / divisor, quotient(x, divisor)},
      {a / most(b, 1), quotient(x, most(y, 1))},
      {least(a, b), least(x, y)},
      {most(a, b), most(x, y)},
      {scaled(a, 0.7F), scaled(x, 0.7F)},
  };
  return choices[below(std::ssize(choices))];
}

TEST(Size, IsSimplifiedWithoutChangingItsValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::vector<int64_t> values = {1 + trial % 7, 1 + trial % 13};
    const auto [formula, value] = random_size(random, values, 1 + trial % 4);
    ASSERT_EQ(formula.evaluate(values), value) << to_string(formula);
    ASSERT_EQ(formula.substitute(Sizes{values[0], values[1]}), value) << to_string(formula);
    ASSERT_LE(formula.limits().lowest, value) << to_string(formula);
    ASSERT_GE(formula.limits().highest, value) << to_string(formula);
  }
}

TEST(DerivedSize, IsLoggedOnlyWhileALogIsOpen) {
  std::vector<Derivation> entries;
  {
    const DerivationLog log(entries);
    EXPECT_EQ(derived_quotient_up(7, 2), 4);
  }
  EXPECT_EQ(derived_product(7, 2), 14);
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(entries[0].arguments, (Ints{7, 2}));
  EXPECT_EQ(entries[0].formula.evaluate(Ints{10, 3}), 4);
}

}  // namespace
}  // namespace glueball

// Making and comparing small arrays in tests.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "glueball/array.h"
#include "glueball/autograd.h"

namespace glueball::testing {

inline Array floats(const std::vector<float>& values, const Shape& shape) {
  return Array::from_vector(values, shape);
}

// Uniform in [-1, 1).
inline Array random_floats(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = uniform(generator);
  return floats(values, shape);
}

inline Array as_variable(const Array& array, GradReq request = GradReq::kWrite) {
  mark_variable(array, floats(std::vector<float>(array.size()), array.shape()), request);
  return array;
}

inline Array as_parameter(const Array& array) {
  array.annotations().is_parameter = true;
  return array;
}

inline void expect_values(const Array& array, const std::vector<float>& expected) {
  EXPECT_EQ(array.to_vector<float>(), expected);
}

inline void expect_near(const Array& actual, const Array& expected) {
  ASSERT_EQ(to_string(actual), to_string(expected));
  const std::vector<float> got = actual.to_vector<float>();
  const std::vector<float> wanted = expected.to_vector<float>();
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_NEAR(got[i], wanted[i], 1e-4 * (1 + std::abs(wanted[i]))) << "at element " << i;
  }
}

}  // namespace glueball::testing

// Small steps that several families of NumPy operators share.
#pragma once

#include <optional>
#include <string_view>

#include "glueball/operator.h"

namespace glueball {

Array flattened(const Array& x);

// What NumPy makes of an optional axis: without one, it means all elements in a row.
struct AlongAxis {
  AlongAxis(const Array& x, std::optional<int64_t> given)
      : array(given ? x : flattened(x)), axis(checked(given.value_or(0), array)) {}
  int64_t extent() const { return array.extent(axis); }

  Array array;
  int axis;

 private:
  static int checked(int64_t axis, const Array& x);
};

// Into `sections` pieces, of which the first may be longer by one, or else at each of `starts`.
ArrayList split_along(const Array& x, const Ints& starts, int64_t axis, int64_t sections);

// The arrays, all cast to the promotion of their dtypes.
ArrayList with_common_dtype(Arrays arrays);
// The rule for `infer_dtypes` of an operator that does so.
InferenceRule common_dtype_rule();

// Throws a value error unless every element of the bool array `holds` is true. A plan cannot read
// values, and goes without the check, so memory safety must not rest on it.
void expect_all(const Array& holds, std::string_view expectation);

}  // namespace glueball

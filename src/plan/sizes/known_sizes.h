// The formulas that a function has come by so far, and their values in each of its samples.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "glueball/layout.h"
#include "trace/size.h"

namespace glueball::plan {

// One number's value in each sample.
using Column = std::vector<int64_t>;
// Stands where the number has no effect, as the start of an empty slice has none.
inline constexpr int64_t kAnyValue = std::numeric_limits<int64_t>::min();

// Thrown for what changes among the samples, and has no formula.
struct Inexpressible {
  std::string what;
  std::vector<size_t> unlike_samples;  // in which it is not as in the first
};

// Throws unless `is_like_first(sample)` always holds.
template <class IsLikeFirst>
void require_alike(size_t sample_count, const char* what, const IsLikeFirst& is_like_first) {
  std::vector<size_t> unlike;
  for (size_t sample = 1; sample < sample_count; ++sample) {
    if (!is_like_first(sample)) unlike.push_back(sample);
  }
  if (!unlike.empty()) throw Inexpressible{what, std::move(unlike)};
}

// Its value, if that is the same in all samples.
std::optional<int64_t> constant_in(const Column& column);

class KnownSizes {
 public:
  // A sample is a value for each name.
  explicit KnownSizes(std::vector<Ints> samples) : samples_(std::move(samples)) {}

  size_t sample_count() const { return samples_.size(); }
  template <class ValueIn>
  Column column(const ValueIn& value_in) const {
    Column values(sample_count());
    for (size_t sample = 0; sample < values.size(); ++sample) values[sample] = value_in(sample);
    return values;
  }
  Column values_of(const Size& size) const;
  bool agrees(const Size& size, const Column& column) const;

  Size add(Size size);

  // A constant; or the latest formula with these values; or one at a fixed distance from them.
  std::optional<Size> find(const Column& column) const;
  // The same, but `base` is the formula that is tried first.
  std::optional<Size> find_near(const Column& column, const Size& base) const;
  // For numbers that were rounded to `dtype`.
  std::optional<Size> find_rounded(const std::vector<Scalar>& numbers, DType dtype) const;

  // Throws unless there is a formula, and it has these values.
  Size confirm(const std::optional<Size>& formula, const Column& column) const;
  Size name(const Column& column) const { return confirm(find(column), column); }

 private:
  struct Entry {
    Size formula;
    Column values;
  };

  std::vector<Ints> samples_;
  std::vector<Entry> entries_;
};

}  // namespace glueball::plan

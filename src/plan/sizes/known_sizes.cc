#include "plan/sizes/known_sizes.h"

#include <algorithm>
#include <cmath>

namespace glueball::plan {
namespace {

bool matches(const Column& values, const Column& wanted) {
  return std::equal(values.begin(), values.end(), wanted.begin(),
                    [](int64_t value, int64_t want) { return want == kAnyValue || value == want; });
}

std::optional<int64_t> fixed_distance(const Column& from, Column to) {
  for (size_t sample = 0; sample < to.size(); ++sample) {
    if (to[sample] != kAnyValue) to[sample] -= from[sample];
  }
  return constant_in(to);
}

bool rounds_to(int64_t value, DType dtype, Scalar number) {
  uint64_t element = 0;
  Scalar(value).store(dtype, &element);
  return Scalar::load(dtype, &element) == number;
}

}  // namespace

std::optional<int64_t> constant_in(const Column& column) {
  std::optional<int64_t> constant;
  for (const int64_t value : column) {
    if (value == kAnyValue) continue;
    if (constant && *constant != value) return std::nullopt;
    constant = value;
  }
  return constant.value_or(0);
}

Column KnownSizes::values_of(const Size& size) const {
  return column([&](size_t sample) { return size.evaluate(samples_[sample]); });
}

bool KnownSizes::agrees(const Size& size, const Column& column) const {
  return matches(values_of(size), column);
}

Size KnownSizes::add(Size size) {
  const auto is_same = [&](const Entry& entry) { return entry.formula == size; };
  if (!size.is_constant() && std::none_of(entries_.rbegin(), entries_.rend(), is_same)) {
    entries_.push_back({size, values_of(size)});
  }
  return size;
}

std::optional<Size> KnownSizes::find(const Column& column) const {
  if (const std::optional<int64_t> constant = constant_in(column)) return *constant;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (matches(entry->values, column)) return entry->formula;
  }
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (const auto distance = fixed_distance(entry->values, column))
      return entry->formula + *distance;
  }
  return std::nullopt;
}

std::optional<Size> KnownSizes::find_near(const Column& column, const Size& base) const {
  const std::optional<int64_t> distance = fixed_distance(values_of(base), column);
  return distance && !constant_in(column) ? base + *distance : find(column);
}

std::optional<Size> KnownSizes::find_rounded(const std::vector<Scalar>& numbers,
                                             DType dtype) const {
  // Only the numbers that are small enough to be exact can say which formula it is.
  constexpr double kMostExact = 256;  // in bfloat16
  const double most_exact = is_half(dtype)             ? kMostExact
                            : dtype == DType::kFloat32 ? 0x1p24
                                                       : 0x1p53;
  std::optional<Size> found = find(column([&](size_t sample) {
    return std::abs(numbers[sample].real()) < most_exact ? numbers[sample].integer() : kAnyValue;
  }));
  const auto rounds_right = [&](const Column& values) {
    return std::equal(
        values.begin(), values.end(), numbers.begin(),
        [dtype](int64_t value, Scalar number) { return rounds_to(value, dtype, number); });
  };
  if (found && rounds_right(values_of(*found))) return found;
  const auto entry = std::find_if(entries_.rbegin(), entries_.rend(),
                                  [&](const Entry& known) { return rounds_right(known.values); });
  return entry != entries_.rend() ? std::optional(entry->formula) : std::nullopt;
}

Size KnownSizes::confirm(const std::optional<Size>& formula, const Column& column) const {
  if (formula && agrees(*formula, column)) return *formula;
  Inexpressible failure{"a size, for which it has no formula,", {}};
  for (size_t sample = 1; sample < column.size(); ++sample) {
    if (column[sample] != column[0]) failure.unlike_samples.push_back(sample);
  }
  throw failure;
}

}  // namespace glueball::plan

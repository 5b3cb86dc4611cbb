// Conversions between the C++ types of the dtypes.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace glueball {

// Each device defines these with its own instructions. They convert to and from float.
struct Float16;
struct BFloat16;

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Rounds toward zero and saturates; NaN gives 0.
constexpr int64_t truncate_to_int64(double value) {
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value < -0x1p63) return std::numeric_limits<int64_t>::min();
  return value == value ? static_cast<int64_t>(value) : 0;  // NOLINT(misc-redundant-expression)
}

// A cast that is defined for every value. Floats reach narrow integers by wrapping, as in NumPy.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63 && value < 0x1p64) {
      return static_cast<To>(value);
    }
    return static_cast<To>(truncate_to_int64(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace glueball

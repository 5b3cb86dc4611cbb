#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace glueball {

// The numbers are MXNet's, as stored in its files.
enum class DType : int8_t {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUInt8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kInt16 = 8,
  kUInt16 = 9,
  kUInt32 = 10,
  kUInt64 = 11,
  kBFloat16 = 12,
};
inline constexpr int kDTypeCount = 13;

inline constexpr uint8_t kElementBytes[kDTypeCount] = {4, 8, 2, 1, 4, 1, 8, 1, 2, 2, 4, 8, 2};

constexpr size_t size_of(DType dtype) { return kElementBytes[static_cast<int>(dtype)]; }
constexpr bool is_half(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}
constexpr bool is_floating(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || is_half(dtype);
}
constexpr bool is_integer(DType dtype) { return !is_floating(dtype) && dtype != DType::kBool; }
constexpr bool is_unsigned(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kUInt16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64;
}

// NumPy's names: "float32", "bool".
std::string to_string(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

// The dtype of a C++ element type.
template <class T>
constexpr DType dtype_of() {
  if constexpr (requires { T::kDType; }) {
    return T::kDType;
  } else if constexpr (std::same_as<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else {
    constexpr DType kSigned[] = {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
    constexpr DType kUnsigned[] = {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};
    return (std::signed_integral<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
  }
}

// A number with no dtype of its own. Integers stay exact beyond 2^53.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)), integer_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(value), is_integer_(false) {}

  constexpr bool is_integer() const { return is_integer_; }
  constexpr double real() const { return real_; }
  // Rounds toward zero and saturates; NaN gives 0.
  int64_t integer() const;
  // Writes the value as one element of `dtype`.
  void store(DType dtype, void* element) const;
  static Scalar load(DType dtype, const void* element);

  bool operator==(const Scalar&) const = default;

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = true;
};

std::string to_string(const Scalar& value);

}  // namespace glueball
#pragma GCC visibility pop

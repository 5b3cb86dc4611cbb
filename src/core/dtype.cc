#include "glueball/dtype.h"

#include <cmath>
#include <cstring>

#include "core/element_types.h"

namespace glueball {
namespace {

constexpr std::string_view kNames[kDTypeCount] = {
    "float32", "float64", "float16", "uint8",  "int32",  "int8",    "int64",
    "bool",    "int16",   "uint16",  "uint32", "uint64", "bfloat16"};

constexpr uint32_t kFloatSign = 0x8000'0000;
constexpr uint32_t kFloatInfinity = 0x7F80'0000;

// Drops the low bits, rounding to nearest and ties to even.
constexpr uint32_t shift_rounding(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

}  // namespace

std::string to_string(DType dtype) { return std::string(kNames[static_cast<int>(dtype)]); }

std::optional<DType> dtype_named(std::string_view name) {
  for (int code = 0; code < kDTypeCount; ++code) {
    if (kNames[code] == name) return static_cast<DType>(code);
  }
  return std::nullopt;
}

Float16::Float16(float value) {
  const auto all = std::bit_cast<uint32_t>(value);
  const float magnitude = std::fabs(value);
  uint32_t rest = 0;
  if (std::isnan(value)) {
    rest = 0x7E00;
  } else if (magnitude >= 0x1p16F) {
    rest = 0x7C00;
  } else if (magnitude < 0x1p-14F) {
    rest = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));  // subnormal
  } else {
    rest = shift_rounding((all & ~kFloatSign) - ((127 - 15) << 23), 13);
  }
  bits = static_cast<uint16_t>((all & kFloatSign) >> 16 | rest);
}

Float16::operator float() const {
  const uint32_t rest = bits & 0x7FFFU;
  float magnitude = 0;
  if (rest >= 0x7C00) {
    magnitude = std::bit_cast<float>(rest << 13 | kFloatInfinity);
  } else if (rest < 0x0400) {
    magnitude = static_cast<float>(rest) * 0x1p-24F;
  } else {
    magnitude = std::bit_cast<float>((rest << 13) + ((127 - 15) << 23));
  }
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto all = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>(std::isnan(value) ? all >> 16 | 0x40 : shift_rounding(all, 16));
}

int64_t Scalar::integer() const { return is_integer_ ? integer_ : truncate_to_int64(real_); }

void Scalar::store(DType dtype, void* element) const {
  visit_dtype(dtype, [&]<class T>() {
    // A uint64 above 2^63 wraps in `integer_`, and `real_` keeps its sign.
    const bool is_exact = is_integer_ && (std::is_integral_v<T> || (integer_ < 0) == (real_ < 0));
    const T value = is_exact ? convert<T>(integer_) : convert<T>(real_);
    std::memcpy(element, &value, sizeof(T));
  });
}

Scalar Scalar::load(DType dtype, const void* element) {
  return visit_dtype(dtype, [&]<class T>() {
    T value;
    std::memcpy(&value, element, sizeof(T));
    return Scalar(static_cast<std::conditional_t<kIsHalf<T>, float, T>>(value));
  });
}

std::string to_string(const Scalar& value) {
  if (value.is_integer()) return std::to_string(value.integer());
  std::string digits = text("{}", value.real());
  // With a point, it reads back as a real.
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

}  // namespace glueball

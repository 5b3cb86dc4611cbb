// The C++ type of each dtype.
#pragma once

#include <bit>
#include <cstdint>

#include "core/check.h"
#include "core/scalar/convert.h"
#include "glueball/dtype.h"

namespace glueball {

// The 16-bit floats are for storage: arithmetic happens in float. Both round to nearest even.
struct Float16 {
  static constexpr DType kDType = DType::kFloat16;
  Float16() = default;
  explicit Float16(float value);
  operator float() const;

  uint16_t bits;
};

struct BFloat16 {
  static constexpr DType kDType = DType::kBFloat16;
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// Calls `function.template operator()<T>()` for the element type of `dtype`:
// `visit_dtype(dtype, [&]<class T>() { ... })`. Each use compiles the body 13 times.
template <class Function>
decltype(auto) visit_dtype(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::kFloat32:
      return function.template operator()<float>();
    case DType::kFloat64:
      return function.template operator()<double>();
    case DType::kFloat16:
      return function.template operator()<Float16>();
    case DType::kBFloat16:
      return function.template operator()<BFloat16>();
    case DType::kBool:
      return function.template operator()<bool>();
    case DType::kInt8:
      return function.template operator()<int8_t>();
    case DType::kInt16:
      return function.template operator()<int16_t>();
    case DType::kInt32:
      return function.template operator()<int32_t>();
    case DType::kInt64:
      return function.template operator()<int64_t>();
    case DType::kUInt8:
      return function.template operator()<uint8_t>();
    case DType::kUInt16:
      return function.template operator()<uint16_t>();
    case DType::kUInt32:
      return function.template operator()<uint32_t>();
    case DType::kUInt64:
      return function.template operator()<uint64_t>();
  }
  fail("unknown dtype code {}", static_cast<int>(dtype));
}

// For float and double only.
template <class Function>
decltype(auto) visit_real(DType dtype, Function&& function) {
  if (dtype == DType::kFloat32) return function.template operator()<float>();
  require(dtype == DType::kFloat64, "expected float32 or float64, got {}", dtype);
  return function.template operator()<double>();
}

// For code that only moves elements: T is the unsigned integer of the dtype's size.
template <class Function>
decltype(auto) visit_width(DType dtype, Function&& function) {
  switch (size_of(dtype)) {
    case 1:
      return function.template operator()<uint8_t>();
    case 2:
      return function.template operator()<uint16_t>();
    case 4:
      return function.template operator()<uint32_t>();
    default:
      return function.template operator()<uint64_t>();
  }
}

}  // namespace glueball

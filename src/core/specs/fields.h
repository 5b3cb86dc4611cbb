// How a spec, and any struct or enumeration inside one, says what it holds. Equality, hashing and
// the settings that exporters read all follow from this: see `primitives/settings.h`.
//
//   enum class Side : uint8_t { kLeft, kRight };
//   constexpr std::string_view names_of(Side) { return "left, right"; }
//
//   struct Shift {
//     static constexpr std::string_view kName = "shift";
//     Side side;
//     int64_t count;
//     GLUEBALL_FIELDS(Shift, side, count);
//   };
#pragma once

#include <string_view>

// The structured binding does not compile if a field is left out.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GLUEBALL_FIELDS(Struct, ...)                            \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  template <class Visit>                                        \
  void visit_fields(const Visit& visit) const {                 \
    { [[maybe_unused]] const auto& [__VA_ARGS__] = *this; }     \
    visit(__VA_ARGS__);                                         \
  }                                                             \
  bool operator==(const Struct&) const = default
// NOLINTEND(bugprone-macro-parentheses)

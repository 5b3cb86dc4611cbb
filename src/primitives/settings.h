// A spec's settings as plain data, by the fields that it declares: see `core/specs/fields.h`.
#pragma once

#include <string_view>
#include <type_traits>

#include "glueball/layout.h"

namespace glueball {

// Is shown one value, which may be a nest of others.
class SettingsReader {
 public:
  virtual ~SettingsReader() = default;

  virtual void read_flag(bool flag) = 0;
  virtual void read_number(Scalar number) = 0;
  // Like a layout, it is shown where it lies in the spec.
  virtual void read_integer(const int64_t& integer) { read_number(integer); }
  virtual void read_word(std::string_view word) = 0;
  // The member of an enumeration. Names are separated by commas, here and below.
  virtual void read_choice(size_t position, std::string_view names) = 0;
  virtual void read_layout(const Layout& layout) = 0;
  // The items or the fields follow, and then `close`.
  virtual void open_list() = 0;
  virtual void open_struct(std::string_view field_names) = 0;
  virtual void close() = 0;
};

template <class T>
void show_settings(const T& value, SettingsReader& reader) {
  if constexpr (std::is_same_v<T, bool>) {
    reader.read_flag(value);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    reader.read_integer(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Scalar>) {
    reader.read_number(value);
  } else if constexpr (std::is_same_v<T, Layout>) {
    reader.read_layout(value);
  } else if constexpr (requires { names_of(value); }) {
    reader.read_choice(static_cast<size_t>(value), names_of(value));
  } else if constexpr (std::is_enum_v<T>) {
    static_assert(
        requires { to_string(value); }, "give it `names_of`: see core/specs/fields.h");
    reader.read_word(to_string(value));
  } else if constexpr (requires { value.begin(); }) {
    reader.open_list();
    for (const auto& item : value) show_settings(item, reader);
    reader.close();
  } else if constexpr (requires { T::kFieldNames; }) {
    reader.open_struct(T::kFieldNames);
    value.visit_fields([&](const auto&... fields) { (show_settings(fields, reader), ...); });
    reader.close();
  } else {
    static_assert(std::is_empty_v<T>, "give it GLUEBALL_FIELDS: see core/specs/fields.h");
    reader.open_struct("");
    reader.close();
  }
}

}  // namespace glueball

// An iterator's settings, which come as text. Each is named once, where it is read:
//
//   const bool is_flat = settings.get("flat", false);
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "core/check.h"
#include "glueball/operator.h"

namespace glueball {

class Settings {
 public:
  explicit Settings(std::map<std::string, std::string> given) : given_(std::move(given)) {}

  // `T` is an alternative of `Argument`. Numbers are finite, and an `int64_t` fits in 32 bits.
  template <class T>
  std::optional<T> find(const std::string& name) {
    const auto type = static_cast<ArgumentType>(Argument(std::in_place_type<T>).index());
    Argument value = parse(name, type);
    if (T* given = std::get_if<T>(&value)) return std::move(*given);
    return std::nullopt;
  }
  template <class T>
  T required(const std::string& name) {
    std::optional<T> value = find<T>(name);
    if (!value) fail(ErrorKind::kType, "the setting {} is needed", name);
    return std::move(*value);
  }
  template <class T>
  auto get(const std::string& name, const T& otherwise) {
    using Read = std::conditional_t<std::is_same_v<T, int>, int64_t, T>;
    return find<Read>(name).value_or(otherwise);
  }
  // Empty if there is none.
  std::string path(const std::string& name);
  // The first choice is the default.
  std::string choice(const std::string& name, std::vector<std::string> choices);
  uint64_t seed(const std::string& name, uint64_t otherwise);

  // For settings of MXNet's own loaders that change no batch here.
  void pass_over(std::initializer_list<const char*> names);
  std::vector<std::string> unread() const;

 private:
  Argument parse(const std::string& name, ArgumentType type);

  std::map<std::string, std::string> given_;
  std::set<std::string> read_;
};

}  // namespace glueball

#include "data/settings.h"

#include <algorithm>
#include <cmath>

namespace glueball {

Argument Settings::parse(const std::string& name, ArgumentType type) {
  read_.insert(name);
  const auto found = given_.find(name);
  if (found == given_.end()) return {};
  const std::string& spelling = found->second;
  if (type == ArgumentType::kString) return spelling;
  Argument value = Parameter{.name = name, .type = type, .accepts_none = true}.parse(spelling);

  const auto is_finite = [](double number) { return std::isfinite(number); };
  const auto* integer = std::get_if<int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  const auto* reals = std::get_if<Floats>(&value);
  if ((integer != nullptr && *integer != static_cast<int32_t>(*integer)) ||
      (real != nullptr && !is_finite(*real)) ||
      (reals != nullptr && !std::all_of(reals->begin(), reals->end(), is_finite))) {
    fail(ErrorKind::kValue, "{} is out of range: {}", name, spelling);
  }
  return value;
}

std::string Settings::path(const std::string& name) {
  const std::string path = find<std::string>(name).value_or("");
  return path == "NULL" ? "" : path;
}

std::string Settings::choice(const std::string& name, std::vector<std::string> choices) {
  std::string chosen = get(name, choices.front());
  Parameter{.name = name, .choices = std::move(choices)}.check_choice(chosen);
  return chosen;
}

uint64_t Settings::seed(const std::string& name, uint64_t otherwise) {
  const std::optional<Scalar> given = find<Scalar>(name);
  return given ? given->integer() : otherwise;
}

void Settings::pass_over(std::initializer_list<const char*> names) {
  read_.insert(names.begin(), names.end());
}

std::vector<std::string> Settings::unread() const {
  std::vector<std::string> names;
  for (const auto& [name, spelling] : given_) {
    if (!read_.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace glueball

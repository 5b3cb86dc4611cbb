#include "formats/second_generation.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "core/check.h"

namespace glueball {
namespace {

// These are "_npi_" in 2.0, and "_np_" in 1.9.1.
constexpr std::string_view kWithOtherPrefix[] = {
    "all",    "amax", "amin",     "any",      "atleast_1d", "atleast_2d", "atleast_3d", "copy",
    "cumsum", "diag", "diagflat", "diagonal", "dot",        "max",        "min",        "moveaxis",
    "prod",   "roll", "squeeze",  "sum",      "trace",      "transpose"};

constexpr std::pair<std::string_view, std::string_view> kRenamedOperators[] = {
    {"GroupNorm", "_npx_group_norm"},  // it has a gamma for each channel
    {"_sample_categorical", "_sample_multinomial"},
    {"_split_v2", "_npi_split"},  // its sections may be uneven
};

struct RenamedAttribute {
  std::string_view op;
  const char* given;
  const char* wanted;
};
constexpr RenamedAttribute kRenamedAttributes[] = {
    {"_npi_around", "decimal", "decimals"},
    {"_npi_concatenate", "dim", "axis"},
    {"_npi_pad", "constant_values", "constant_value"},
    {"argsort", "is_ascend_s", "is_ascend"},
    {"sort", "is_ascend_s", "is_ascend"},
};

// Attributes that 1.9.1 lacks, each with the value at which it changes nothing.
struct IdleAttribute {
  std::string_view op;
  const char* name;
  std::string_view value;
};
constexpr IdleAttribute kIdleAttributes[] = {
    {"Pooling", "output_size", "None"},
    {"_contrib_gradientmultiplier", "is_int", "0"},
    {"_contrib_gradientmultiplier", "is_int", "1"},
    {"_contrib_quantized_pooling", "output_size", "None"},
    {"_npi_hstack", "dim", "None"},
    {"_npi_mean", "initial", "None"},
};

std::optional<std::string> take(TextAttributes& attributes, const std::string& name) {
  auto entry = attributes.extract(name);
  return entry.empty() ? std::nullopt : std::optional(std::move(entry.mapped()));
}

bool has_value(const TextAttributes& attributes, const char* name, std::string_view value) {
  const auto found = attributes.find(name);
  return found != attributes.end() && found->second == value;
}

// A number is written as three attributes, of which `value_type` says which one counts.
void choose_numbers(const std::string& op, TextAttributes& attributes) {
  const bool is_full = op == "_npi_full";
  if (!is_full && op != "_npi_linspace") return;
  const std::optional<std::string> chosen = take(attributes, "value_type");
  if (!chosen) return;
  constexpr const char* kTypes[] = {"int", "uint", "double"};
  for (int type = 0; type < 3; ++type) {
    const auto offer = [&](const std::string& given, const char* wanted) {
      const std::optional<std::string> number = take(attributes, given);
      if (number && *chosen == text("{}", type)) attributes[wanted] = *number;
    };
    if (is_full) {
      offer(text("{}_value", kTypes[type]), "value");
    } else {
      offer(text("start_{}", kTypes[type]), "start");
      offer(text("stop_{}", kTypes[type]), "stop");
    }
  }
}

}  // namespace

void respell_second_generation(std::string& op, TextAttributes& attributes) {
  constexpr std::string_view kPrefix = "_npi_";
  if (op.starts_with(kPrefix) &&
      std::ranges::count(kWithOtherPrefix, std::string_view(op).substr(kPrefix.size())) != 0) {
    op.replace(0, kPrefix.size(), "_np_");
  }
  for (const auto& [given, wanted] : kRenamedOperators) {
    if (op == given) op = wanted;
  }
  if (op == "Concat" && has_value(attributes, "dim", "None")) op = "_npi_concatenate";

  for (const RenamedAttribute& row : kRenamedAttributes) {
    if (op != row.op) continue;
    if (auto value = take(attributes, row.given)) attributes[row.wanted] = std::move(*value);
  }
  for (const IdleAttribute& row : kIdleAttributes) {
    if (op == row.op && has_value(attributes, row.name, row.value)) attributes.erase(row.name);
  }
  choose_numbers(op, attributes);
}

}  // namespace glueball

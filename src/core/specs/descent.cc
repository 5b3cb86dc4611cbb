#include "core/specs/descent.h"

#include "core/check.h"
#include "core/descent_rules.h"
#include "core/scalar/functions.h"

namespace glueball {
namespace {

double compute(ElementOp op, double a, double b, double c) {
  using enum ElementOp;
  // clang-format off
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kSqrt: return std::sqrt(a);
    case kGreater: return a > b ? 1 : 0;
    case kSelect: return scalar::select(a, b, c);
    default: fail("an optimizer's settings cannot go through {}", op);
  }
  // clang-format on
}

}  // namespace

void DescentRule::evaluate_on_host(const DescentSettings& settings,
                                   std::span<double, kMostValues> known) const {
  static constexpr auto kSettings = DescentSettings::by_name();
  for (int i = 0; i < value_count; ++i) {
    const Value& value = values[i];
    if (value.stage != Stage::kOnHost) continue;
    const auto [a, b, c] = value.operands;
    if (value.source == Source::kOperation) {
      known[i] = compute(value.op, known[a], known[b], known[c]);
    } else {
      known[i] = value.source == Source::kSetting ? settings.*kSettings[a].second : value.constant;
    }
  }
}

void DescentRule::write_coefficients(const DescentSettings& settings, float* coefficients) const {
  std::array<double, kMostValues> known;
  evaluate_on_host(settings, known);
  for (int i = 0; i < value_count; ++i) {
    const int place = values[i].coefficient;
    if (place >= 0) coefficients[place] = static_cast<float>(known[i]);
  }
}

std::span<const DescentRule> descent_rules() { return rules::kAll; }

const DescentRule& descent_rule(std::string_view name, int state_count) {
  for (const DescentRule& rule : rules::kAll) {
    if (rule.state_count == state_count && rule.name == name) return rule;
  }
  fail("the optimizer '{}' does not work with {} state arrays for a weight", name, state_count);
}

}  // namespace glueball

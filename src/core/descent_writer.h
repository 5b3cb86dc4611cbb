// Turns a formula into a `DescentRule`, at compile time. Arithmetic on a `Term` adds to the rule.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <limits>

#include "core/specs/descent.h"

namespace glueball::rules {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A value of a rule, or a constant that joins one when it is used.
struct Term {
  constexpr Term(double number = 0) : constant(number) {}
  constexpr Term(DescentRule& owner, const DescentRule::Value& value)
      : rule(&owner), index(owner.value_count++) {
    owner.values.at(index) = value;
  }

  DescentRule* rule = nullptr;
  int index = -1;
  double constant = 0;
};

constexpr Term operation(ElementOp op, std::initializer_list<Term> operands) {
  using Stage = DescentRule::Stage;
  DescentRule& rule = *std::ranges::find_if(operands, &Term::rule)->rule;
  DescentRule::Value result{.source = DescentRule::Source::kOperation, .op = op};
  size_t count = 0;
  for (const Term& given : operands) {
    const int index = given.rule ? given.index : Term(rule, {.constant = given.constant}).index;
    std::fill(result.operands.begin() + count++, result.operands.end(), index);
    result.stage = std::max(result.stage, rule.values[index].stage);
    result.needs_numbers |= rule.values[index].needs_numbers;
  }
  for (const int index : result.operands) {
    DescentRule::Value& operand = rule.values[index];
    operand.last_reader = static_cast<int16_t>(rule.value_count);
    const bool leaves_host = operand.stage == Stage::kOnHost && result.stage != Stage::kOnHost;
    if (leaves_host && operand.coefficient < 0) {
      operand.coefficient = static_cast<int16_t>(rule.coefficient_count++);
    }
  }
  return {rule, result};
}

// clang-format off
constexpr Term operator+(Term a, Term b) { return operation(ElementOp::kAdd, {a, b}); }
constexpr Term operator-(Term a, Term b) { return operation(ElementOp::kSubtract, {a, b}); }
constexpr Term operator*(Term a, Term b) { return operation(ElementOp::kMultiply, {a, b}); }
constexpr Term operator/(Term a, Term b) { return operation(ElementOp::kDivide, {a, b}); }
constexpr Term operator-(Term x) { return 0 - x; }
constexpr Term operator>(Term a, Term b) { return operation(ElementOp::kGreater, {a, b}); }
constexpr Term operator<(Term a, Term b) { return b > a; }
constexpr Term sqrt(Term x) { return operation(ElementOp::kSqrt, {x}); }
constexpr Term select(Term test, Term a, Term b) { return operation(ElementOp::kSelect, {test, a, b}); }
// For settings only.
constexpr Term power(Term a, Term b) { return operation(ElementOp::kPower, {a, b}); }
// Not for settings alone.
constexpr Term abs(Term x) { return operation(ElementOp::kAbs, {x}); }
constexpr Term maximum(Term a, Term b) { return operation(ElementOp::kMaximum, {a, b}); }
constexpr Term clamp(Term x, Term low, Term high) { return operation(ElementOp::kClip, {x, low, high}); }
constexpr Term multiply_add(Term a, Term b, Term c) { return operation(ElementOp::kMultiplyAdd, {a, b, c}); }
// clang-format on

// What a formula works with. It assigns to `state`, and returns the new weight.
class Update : public DescentSettingsOf<Term> {
 public:
  static constexpr DescentRule write(std::string_view name, int state_count,
                                     Term (*formula)(Update&)) {
    DescentRule rule{.name = name, .state_count = state_count};
    Update update(rule);
    rule.results[DescentRule::kWeight] = formula(update).index;
    for (int i = 0; i < state_count; ++i) {
      rule.results[DescentRule::kFirstState + i] = update.state[i].index;
    }
    return rule;
  }

  constexpr Term noise() {
    rule_.has_noise = true;
    return array(DescentRule::kNoise);
  }
  // The next of the numbers that callers give.
  constexpr Term given() {
    return {rule_,
            {.source = DescentRule::Source::kNumber,
             .stage = DescentRule::Stage::kPerWeight,
             .operands = {static_cast<uint8_t>(rule_.number_count++)},
             .needs_numbers = true}};
  }
  constexpr Term sum_of_squares(Term x) {
    rule_.summed.at(rule_.number_count) = x.index;
    return given();
  }
  constexpr Term costly(Term x) {
    rule_.costly = x.index;
    return x;
  }

  Term weight;
  Term gradient;
  std::array<Term, DescentRule::kGradient - DescentRule::kFirstState> state;

 private:
  constexpr explicit Update(DescentRule& rule) : rule_(rule) {
    uint8_t place = 0;
    for (const auto& setting : by_name()) {
      this->*setting.second = {rule,
                               {.source = DescentRule::Source::kSetting, .operands = {place++}}};
    }
    weight = array(DescentRule::kWeight);
    gradient = array(DescentRule::kGradient);
    for (int i = 0; i < rule.state_count; ++i) state.at(i) = array(DescentRule::kFirstState + i);
  }

  constexpr Term array(int which) {
    return {rule_,
            {.source = DescentRule::Source::kArray,
             .stage = DescentRule::Stage::kPerElement,
             .operands = {static_cast<uint8_t>(which)}}};
  }

  DescentRule& rule_;
};

}  // namespace glueball::rules

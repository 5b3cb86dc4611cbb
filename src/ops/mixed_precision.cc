#include "ops/mixed_precision.h"

#include <algorithm>

#include "core/check.h"
#include "glueball/autograd.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "trace/trace.h"

namespace glueball {
namespace {

using Operand = MixedPrecision::Operand;

std::atomic<double> loss_scale = 1;

std::string canonical(const std::string& name) {
  const Operator* op = find_operator(name);
  return op != nullptr ? op->name : name;
}

// With the name and the values spelled as a call has them.
MixedPrecision::Condition canonical(MixedPrecision::Condition condition) {
  const Operator* op = find_operator(condition.op);
  require(op != nullptr, "there is no operator named {}", condition.op);
  const int index = op->find_parameter(condition.setting);
  require(index >= 0, "{} has no attribute {}", op->name, condition.setting);
  const Parameter& parameter = op->parameters[index];
  if (parameter.type != ArgumentType::kString) {
    for (std::string& value : condition.values) value = to_string(parameter.parse(value));
  }
  condition.op = op->name;
  return condition;
}

// States are written in place, and 16 bits cannot count every length.
bool may_cast(const Operand& operand) {
  return is_floating(operand.dtype) && !operand.parameter->is_auxiliary &&
         !operand.parameter->name.ends_with("length");
}

bool are_mixed(std::span<const Operand> operands) {
  const auto first = std::ranges::find_if(operands, may_cast);
  return std::any_of(first, operands.end(), [&](const Operand& operand) {
    return may_cast(operand) && operand.dtype != first->dtype;
  });
}

template <class Predicate>
void widen_if(std::span<Operand> operands, Predicate predicate) {
  for (Operand& operand : operands) {
    if (is_half(operand.dtype) && predicate(operand)) operand.dtype = DType::kFloat32;
  }
}

Array with_loss_scale(const Array& x) {
  return with_gradient({x}, {stop_gradient(x)}, Saves::kNothing, [](Backward& backward) {
    backward.set(0, backward.gradient() * loss_scale.load());
  })[0];
}

}  // namespace

MixedPrecision::MixedPrecision(DType dtype, const Lists& lists) : dtype_(dtype) {
  require(is_half(dtype), "mixed precision takes float16 or bfloat16, not {}", dtype);
  for (const std::string& name : lists.narrow) listed_[canonical(name)] = CastRule::kNarrow;
  for (const std::string& name : lists.float32) listed_[canonical(name)] = CastRule::kFloat32;
  for (const Condition& given : lists.conditions) {
    const Condition condition = canonical(given);
    conditions_.emplace(condition.op, condition);
  }
}

CastRule MixedPrecision::rule_for(const Operator& op, const Attributes& attributes) const {
  for (auto [each, end] = conditions_.equal_range(op.name); each != end; ++each) {
    const Condition& condition = each->second;
    if (std::ranges::count(condition.values, to_string(attributes[condition.setting])) > 0) {
      return CastRule::kFloat32;
    }
  }
  if (op.cast_rule == CastRule::kLoss) return op.cast_rule;
  if (const auto listed = listed_.find(op.name); listed != listed_.end()) return listed->second;

  // What the user took off a list leaves the program's own dtypes alone, but is no place to hold a
  // value in 16 bits.
  const auto is_float32_choice = [&](const Parameter& parameter) {
    return !parameter.float32_choices.empty() &&
           std::ranges::count(parameter.float32_choices, to_string(attributes[parameter.name])) > 0;
  };
  const bool was_listed = op.cast_rule == CastRule::kNarrow || op.cast_rule == CastRule::kFloat32 ||
                          std::ranges::any_of(op.parameters, is_float32_choice);
  return was_listed ? CastRule::kWidest : op.cast_rule;
}

bool MixedPrecision::choose_dtypes(const Operator& op, CastRule rule,
                                   std::span<Operand> operands) const {
  const auto is_held = std::mem_fn(&Operand::is_held);
  const auto is_float64 = [](const Operand& operand) { return operand.dtype == DType::kFloat64; };
  switch (rule) {
    case CastRule::kNarrow:
      if (std::ranges::any_of(operands, is_float64)) break;
      widen_if(operands, is_held);
      for (Operand& operand : operands) {
        if (may_cast(operand)) operand.dtype = dtype_;
      }
      return true;
    case CastRule::kFollowsData:
      if (operands.empty()) break;
      widen_if(operands.subspan(1), is_held);
      // An operator that is told its dtype gives what the program asked for.
      return operands[0].is_held && op.find_parameter("dtype") < 0;
    case CastRule::kFollowsAll:
      if (!are_mixed(operands)) return std::ranges::any_of(operands, is_held);
      [[fallthrough]];
    case CastRule::kFloat32:
    case CastRule::kLoss:
      widen_if(operands, may_cast);
      break;
    case CastRule::kWidest:
      widen_if(operands, is_held);
      if (!op.infer_dtypes && are_mixed(operands)) widen_if(operands, may_cast);
      break;
    case CastRule::kAsGiven:
      break;
  }
  widen_if(operands, is_held);
  return false;
}

ArrayList MixedPrecision::call(const Operator& op, Arguments arguments) const {
  SmallVector<Argument, 6> inputs;
  inputs.reserve(arguments.size());
  SmallVector<const Argument*, 24> replaced(arguments.begin(), arguments.end());
  SmallVector<Array*, 6> arrays;
  SmallVector<Operand, 6> operands;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!op.parameters[i].is_input()) continue;
    Argument& input = inputs.emplace_back(*arguments[i]);
    replaced[i] = &input;
    const auto add = [&](Array& array) {
      if (!array) return;
      arrays.push_back(&array);
      operands.push_back({&op.parameters[i], array.dtype()});
    };
    if (auto* array = std::get_if<Array>(&input)) add(*array);
    if (auto* list = std::get_if<ArrayList>(&input)) std::ranges::for_each(*list, add);
  }

  const CastRule rule = rule_for(op, {op, arguments});
  const bool are_held = choose_dtypes(op, rule, {operands.data(), operands.size()});
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i]->dtype() != operands[i].dtype) *arrays[i] = cast(*arrays[i], operands[i].dtype);
  }
  if (rule == CastRule::kLoss && modes().recording && !is_tracing()) {
    *arrays[0] = with_loss_scale(*arrays[0]);
  }
  ArrayList results = op.body({replaced.data(), replaced.size()});
  for (Array& result : results) {
    if (are_held && result.dtype() == dtype_) result = cast(result, DType::kFloat32);
  }
  return results;
}

void set_mixed_precision(std::optional<MixedPrecision> mode) {
  // Other threads may still be using an earlier mode.
  struct Kept {
    MixedPrecision mode;
    const Kept* earlier;
  };
  static std::atomic<const Kept*> latest = nullptr;
  const MixedPrecision* active = nullptr;
  if (mode) {
    auto* kept = new Kept{std::move(*mode), nullptr};
    kept->earlier = latest.exchange(kept);
    active = &kept->mode;
  }
  detail::mixed_precision_mode.store(active, std::memory_order_release);
}

void set_loss_scale(double scale) { loss_scale = scale; }

}  // namespace glueball

#include "primitives/expression.h"

#include <algorithm>
#include <vector>

#include "primitives/copies.h"
#include "primitives/primitive.h"

namespace glueball {
namespace {

// Smaller arrays stay in the caches from step to step.
constexpr int64_t kLeastFusedSize = 1 << 15;

bool can_wait(const Array& x) {
  return x.dtype() == DType::kFloat32 && x.device().is_host() && detail::is_unobserved({x}) &&
         x.sparse_form() == nullptr;
}

}  // namespace

struct Expression::Step {
  ElementOp op;
  SmallVector<Expression, 3> operands;  // of which none is a number
};

// Numbers the arrays that an Expression reads, and then its steps.
class Expression::Writer {
 public:
  explicit Writer(const Expression& expression) {
    collect(expression);
    for (const Step* step : steps_) {
      program_.instructions.push_back({step->op, {}});
      for (const Expression& operand : step->operands) {
        program_.instructions.back().operands.push_back(number_of(operand));
      }
    }
    program_.results = {number_of(expression)};
  }

  Array run() const {
    if (steps_.size() > 1) {
      return fused_map(program_, inputs_, result_layout(inputs_, DType::kFloat32))[0];
    }
    ArrayList operands;
    for (const Expression& operand : steps_[0]->operands) operands.push_back(operand.array_);
    return glueball::map(steps_[0]->op, operands);
  }

 private:
  void collect(const Expression& expression) {
    if (!expression.step_) {
      if (number_of(expression) == std::ssize(inputs_)) inputs_.push_back(expression.array_);
    } else if (std::find(steps_.begin(), steps_.end(), expression.step_.get()) == steps_.end()) {
      for (const Expression& operand : expression.step_->operands) collect(operand);
      steps_.push_back(expression.step_.get());
    }
  }

  int32_t number_of(const Expression& expression) const {
    if (expression.step_) {
      const auto step = std::find(steps_.begin(), steps_.end(), expression.step_.get());
      return static_cast<int32_t>(std::ssize(inputs_) + (step - steps_.begin()));
    }
    const auto is_same = [&](const Array& input) {
      return input.data() == expression.array_.data() &&
             input.layout() == expression.array_.layout();
    };
    return static_cast<int32_t>(std::find_if(inputs_.begin(), inputs_.end(), is_same) -
                                inputs_.begin());
  }

  ArrayList inputs_;
  std::vector<const Step*> steps_;
  spec::FusedMap program_;
};

Array Expression::array() const { return step_ ? Writer(*this).run() : array_; }

Expression Expression::apply(ElementOp op, std::initializer_list<const Expression*> operands) {
  const Expression* like = nullptr;  // the last, since a condition's dtype may differ
  bool is_large = false;
  for (const Expression* operand : operands) {
    if (!operand->step_ && !operand->array_) continue;
    like = operand;
    is_large |= operand->step_ || operand->array_.size() >= kLeastFusedSize;
  }
  const auto without_number = [&](const Expression* operand) -> Expression {
    if (operand->step_ || operand->array_) return *operand;
    while (like->step_) like = &like->step_->operands.back();
    return scalar_like(operand->number_, like->array_);
  };
  const auto waits = [](const Expression* operand) {
    return !operand->array_ || can_wait(operand->array_);
  };
  if (!is_large || !std::all_of(operands.begin(), operands.end(), waits)) {
    ArrayList arrays;
    for (const Expression* operand : operands) {
      arrays.push_back(operand->array_ ? operand->array_ : without_number(operand).array());
    }
    return glueball::map(op, arrays);
  }
  Step step{op, {}};
  for (const Expression* operand : operands) step.operands.push_back(without_number(operand));
  Expression result;
  result.step_ = std::make_shared<const Step>(std::move(step));
  return result;
}

}  // namespace glueball

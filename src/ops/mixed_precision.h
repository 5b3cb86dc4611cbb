// Mixed precision: which inputs of an operator are cast, by the rules in the operator table.
//
// A result that mixed precision has made 16-bit is *held*: to the program it is float32. A single
// call widens it at once. A graph hands it on as it is, and widens it for the first operator that
// does not follow, and for the outputs. So both give the dtypes of a float32 program.
#pragma once

#include <atomic>
#include <string>
#include <unordered_map>
#include <vector>

#include "glueball/operator.h"

namespace glueball {

class MixedPrecision {
 public:
  // An operator takes float32 when one of its settings has one of these values.
  struct Condition {
    std::string op;
    std::string setting;
    std::vector<std::string> values;
  };
  // Names of operators. Each list stands in for the table's, and `float32` prevails over `narrow`.
  struct Lists {
    std::vector<std::string> narrow;
    std::vector<std::string> float32;
    std::vector<Condition> conditions;
  };
  struct Operand {
    const Parameter* parameter;
    DType dtype;
    bool is_held = false;
  };

  MixedPrecision(DType dtype, const Lists& lists);

  DType dtype() const { return dtype_; }
  CastRule rule_for(const Operator& op, const Attributes& attributes) const;
  // Sets each operand's dtype to the one that the operator is to take. Returns whether the 16-bit
  // results are held.
  bool choose_dtypes(const Operator& op, CastRule rule, std::span<Operand> operands) const;
  // Runs the operator's body between the casts.
  ArrayList call(const Operator& op, Arguments arguments) const;

 private:
  DType dtype_;
  std::unordered_map<std::string, CastRule> listed_;
  std::unordered_multimap<std::string, Condition> conditions_;
};

// Sets the mode of every thread, or turns it off. A mode is never freed, so its address identifies
// it.
void set_mixed_precision(std::optional<MixedPrecision> mode);
// The factor for the gradients that `CastRule::kLoss` operators start, outside static plans.
void set_loss_scale(double scale);

// Turns the mode off for this thread, until the end of the scope.
class WithoutMixedPrecision {
 public:
  WithoutMixedPrecision() { ++depth; }
  WithoutMixedPrecision(const WithoutMixedPrecision&) = delete;
  WithoutMixedPrecision& operator=(const WithoutMixedPrecision&) = delete;
  ~WithoutMixedPrecision() { --depth; }

  static inline thread_local int depth = 0;
};

namespace detail {
inline std::atomic<const MixedPrecision*> mixed_precision_mode = nullptr;
}  // namespace detail

// Null while the mode is off.
inline const MixedPrecision* mixed_precision() {
  const MixedPrecision* mode = detail::mixed_precision_mode.load(std::memory_order_acquire);
  if (mode == nullptr) [[likely]] {
    return nullptr;
  }
  return WithoutMixedPrecision::depth == 0 ? mode : nullptr;
}

}  // namespace glueball

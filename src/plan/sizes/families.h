// Plans for new sizes, without tracing or optimising again.
//
// When calls keep coming that differ only in extents, those that move together become a variable,
// and a `SizedProgram` is fitted to the function at three neighbouring values of each. That and the
// box of sizes where it is trusted are a *family*. The box only grows to corners where the function
// has been compiled and gives the very program that was predicted. What bends a size (a slice that
// is clamped, a quotient, a remainder) or changes the steps shows at a corner or on the grid, since
// operators compute sizes from pieces that are monotonic or periodic. Outside every box, a call is
// compiled as usual.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plan/plan.h"

namespace glueball::plan {

class Families {
 public:
  // All that a plan depends on, but for the extents and strides of its arguments.
  using Kind = std::vector<int64_t>;
  using Compile = std::function<Program(Arrays)>;

  Families();
  Families(const Families&) = delete;
  Families& operator=(const Families&) = delete;
  ~Families();

  // For a call that has no plan yet, whose arguments are abstract. Null if it has to be compiled.
  // Any thread may call it.
  std::shared_ptr<const Plan> plan_for(const Kind& kind, Arrays arguments, const Compile& compile,
                                       const Plan::Share& share);

 private:
  struct Record;
  Record& record_of(const Kind& kind);

  std::vector<Record> records_;  // guarded by `FamiliesLock`
};

}  // namespace glueball::plan

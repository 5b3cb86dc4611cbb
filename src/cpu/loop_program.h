// A straight-line program of loops, and the kernel that interprets it over strided operands.
//
// The kernel takes a tile of the outputs at a time. An operand that is contiguous or constant in
// the tile is used where it lies, and any other goes through a buffer. The steps then run on strips
// that keep all intermediate values in the first-level cache.
#pragma once

#include "core/backend.h"
#include "cpu/loops.h"

namespace glueball::cpu {

// Values are numbered: first the inputs, then the result of each step.
class LoopProgram {
 public:
  using Values = SmallVector<int32_t, 3>;
  struct Step {
    Loop loop;
    Values operands;
  };

  explicit LoopProgram(size_t input_count) : input_count_(static_cast<int32_t>(input_count)) {}

  // These return the number of the result. Each adds whatever casts it needs.
  int32_t apply(ElementOp op, DType dtype, Values operands);
  int32_t cast(int32_t value, DType from, DType to);
  // Makes the value the next output. It must be the result of a step, and not yet an output.
  void add_output(int32_t value) { outputs_.push_back(value); }

  std::unique_ptr<Kernel> prepare(const KernelRequest& request) const;

 private:
  friend class TiledKernel;

  int32_t add_step(Loop loop, Values operands, DType result, int64_t cost);

  int32_t input_count_;
  SmallVector<Step, 4> steps_;
  Values outputs_;
  size_t widest_element_ = 1;
  int64_t cost_ = 0;  // for one element, where a vector addition costs 1
};

// The quickest way to prepare one loop, for small operands that are all laid out like the dense
// output or are single elements. Null for any others, or for a null loop.
// `cast` converts the results, if it is given.
std::unique_ptr<Kernel> prepare_flat_loop(Loop loop, const KernelRequest& request,
                                          Loop cast = nullptr);

}  // namespace glueball::cpu

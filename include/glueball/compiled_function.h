#pragma once

#include <functional>
#include <memory>
#include <string>

#include "glueball/array.h"

#pragma GCC visibility push(default)
namespace glueball {

// Runs a function of arrays from static plans. The function is traced once for each combination of
// input layouts, modes and tracked inputs; later calls replay the plan. Hybridized blocks,
// executors and modules all run on this class.
//
// The function must depend only on its inputs, the modes and the random generator. It may `assign`
// to its inputs. One that reads values while traced is run eagerly instead. Any number of threads
// may call at once, and a recorded call is one node of the tape.
class CompiledFunction {
 public:
  using Function = std::function<ArrayList(Arrays)>;

  struct Statistics {
    int64_t compilations = 0;  // how often the function was traced and optimised
    int64_t resizings = 0;     // plans for new sizes that needed neither
    int64_t cached_plans = 0;
    // These describe the plan that was used last.
    int64_t steps = 0;
    size_t arena_bytes = 0;
    size_t peak_live_bytes = 0;
  };

  // A function that only calls operators may have open sizes. Once it has met a few, it is not
  // traced for more. Any other might treat one size specially.
  enum class Sizes : uint8_t { kFixed, kOpen };

  explicit CompiledFunction(Function function, Sizes sizes = Sizes::kFixed);
  CompiledFunction(CompiledFunction&&) noexcept;
  CompiledFunction& operator=(CompiledFunction&&) noexcept;
  ~CompiledFunction();

  ArrayList operator()(Arrays inputs) const;
  // Makes the plan for such a call, in the present modes, without running it.
  void compile(Arrays inputs) const;

  Statistics statistics() const;
  // The steps of the plan that was used last, one on each line.
  std::string describe() const;

 private:
  class [[gnu::visibility("hidden")]] Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace glueball
#pragma GCC visibility pop

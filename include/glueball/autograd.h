// Reverse-mode differentiation. While recording, every primitive with a tracked input adds a node
// to the tape. Nodes hold copy-on-write snapshots, so a later write never changes a gradient.
#pragma once

#include <functional>

#include "glueball/array.h"

#pragma GCC visibility push(default)
namespace glueball {

// Per-thread switches that change what operators do.
struct Modes {
  bool recording = false;
  bool training = false;
  bool numpy_shapes = false;   // classic operators may return 0-d arrays, and 0 is a real extent
  bool tracing_calls = false;  // operator calls go into a symbol: see `symbol/recorder.h`

  bool operator==(const Modes&) const = default;
};
Modes& modes();

// Sets one switch until the end of the scope: `ModeScope paused(&Modes::recording, false);`.
class ModeScope {
 public:
  ModeScope(bool Modes::*mode, bool value)
      : mode_(modes().*mode), previous_(std::exchange(mode_, value)) {}
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() { mode_ = previous_; }

 private:
  bool& mode_;
  bool previous_;
};

enum class GradReq { kNull, kWrite, kAdd };

// Makes `variable` a leaf of the tape, whose gradient `backward` writes or adds to `gradient`.
void mark_variable(const Array& variable, const Array& gradient, GradReq request);
// The array given to `mark_variable`, or a null one.
Array gradient_of(const Array& variable);
// Whether `backward` has reached the variable since the flag was last cleared.
bool has_fresh_gradient(const Array& variable);
void set_fresh_gradient(const Array& variable, bool fresh);
// Whether gradients can flow to or through the array.
bool is_tracked(const Array& array);

struct BackwardOptions {
  bool retain_graph = false;
  bool create_graph = false;  // record the backward pass, for higher derivatives
  bool training = true;
};

// `head_gradients` may be empty, and any of them null: those are ones.
void backward(Arrays heads, Arrays head_gradients = {}, BackwardOptions options = {});
// Returns the gradients of `variables`, zeros for those that the heads do not depend on, and leaves
// their gradient arrays alone.
ArrayList gradients(Arrays heads, Arrays variables, Arrays head_gradients = {},
                    BackwardOptions options = {});

// What a gradient rule is given, and where it puts its results.
class Backward {
 public:
  Backward(Arrays inputs, Arrays outputs, Arrays output_gradients, std::span<const bool> needed)
      : inputs_(inputs),
        outputs_(outputs),
        output_gradients_(output_gradients),
        needed_(needed),
        results_(inputs.size()) {}

  // Arrays that the rule did not ask to have saved keep only their layouts.
  Arrays inputs() const { return inputs_; }
  Arrays outputs() const { return outputs_; }
  const Array& input(size_t index) const { return inputs_[index]; }
  const Array& output(size_t index = 0) const { return outputs_[index]; }

  // The gradient of an output: zeros if none arrived.
  Array gradient(size_t output = 0) const;
  bool has_gradient(size_t output) const { return static_cast<bool>(output_gradients_[output]); }
  bool needs(size_t input) const { return input < needed_.size() && needed_[input]; }
  // The tape sums a gradient over broadcast axes and casts it to its input's dtype. One that is
  // never set counts as zeros.
  void set(size_t input, Array gradient) { results_[input] = std::move(gradient); }
  ArrayList& results() { return results_; }

 private:
  Arrays inputs_;
  Arrays outputs_;
  Arrays output_gradients_;
  std::span<const bool> needed_;
  ArrayList results_;
};

// Which values a gradient rule reads. The tape keeps no others alive.
enum class Saves { kNothing, kInputs, kOutputs, kBoth };

using GradientRule = std::function<void(Backward&)>;

// Returns `outputs` with `rule` in place of however they were computed from `inputs`. Compute them
// with recording paused. The rule reads arrays through `Backward`, and captures none.
ArrayList with_gradient(Arrays inputs, Arrays outputs, Saves saves, GradientRule rule);

// Gives `backward` the gradients of `function`, by running it again on the saved inputs.
void differentiate_through(const std::function<ArrayList(Arrays)>& function, Backward& backward);

// The same values, cut off from the tape. Unlike `with_gradient` with an empty rule, the result is
// not tracked.
Array stop_gradient(const Array& array);

}  // namespace glueball
#pragma GCC visibility pop

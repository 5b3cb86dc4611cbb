#pragma once

#include <memory>
#include <string>
#include <vector>

#include "glueball/compiled_function.h"
#include "glueball/nd.h"
#include "glueball/symbol.h"

#pragma GCC visibility push(default)
namespace glueball {

struct ModelOptions {
  // The variables that callers give, in order. By default, those that are neither parameters nor
  // labels. A label, whose name ends in "label", is all zeros unless it is listed here.
  std::vector<std::string> inputs;
  // Layers whose outputs replace the symbol's own, with or without "_output" or "_fwd_output".
  std::vector<std::string> outputs;
  Device device;
};

// A symbol with its parameters, run from static plans. Each new input shape compiles a plan.
//
// Any number of threads may run one model at once, as long as none writes to its parameters. Copies
// share the parameters and the plans. Inside a `Recording`, a run is recorded and its layers train.
class Model {
 public:
  // Names may start with "arg:" or "aux:", and those that the symbol lacks are ignored. Arrays that
  // are on the model's device become its own, and are not copied.
  Model(const Symbol& symbol, const NamedArrays& parameters, const ModelOptions& options = {});
  // From the two files that Gluon's `export` or a checkpoint writes.
  static Model load(const std::string& symbol_path, const std::string& params_path,
                    const ModelOptions& options = {});
  void save(const std::string& symbol_path, const std::string& params_path) const;

  const std::vector<std::string>& input_names() const;
  std::vector<std::string> output_names() const;
  NamedArrays parameters() const;
  // The parameters that training changes by their gradients: all but the moving statistics.
  ArrayList weights() const;
  // For their statistics and steps.
  const CompiledFunction& plans() const;

  // Inputs are moved to the model's device. The results belong to the caller.
  ArrayList run(Arrays inputs) const;
  // For a model with one input and one output.
  Array operator()(const Array& input) const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::shared_ptr<const State> state_;
};

}  // namespace glueball
#pragma GCC visibility pop

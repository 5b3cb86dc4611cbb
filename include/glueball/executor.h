// Symbols run from static plans.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "glueball/autograd.h"
#include "glueball/compiled_function.h"
#include "glueball/symbol.h"

#pragma GCC visibility push(default)
namespace glueball {

struct CompiledSymbol {
  explicit CompiledSymbol(const SymbolFunction& function)
      : eager(function),
        planned([function](Arrays inputs) { return function(inputs); },
                CompiledFunction::Sizes::kOpen) {}

  SymbolFunction eager;
  CompiledFunction planned;
};

// A symbol bound to arrays, with a tape of its own: it neither sees nor disturbs the caller's
// autograd. One thread at a time may use it. Executors may share their plans.
class Executor {
 public:
  struct Input {
    Array value;
    Array gradient;
    GradReq request = GradReq::kNull;
    bool is_auxiliary = false;
    std::string name = {};
  };

  // Each `forward` writes to `outputs`, and replaces any that is null or has another shape or
  // dtype.
  Executor(std::shared_ptr<const CompiledSymbol> symbol, std::vector<Input> inputs,
           ArrayList outputs, Device device);

  const std::vector<Input>& inputs() const { return inputs_; }
  const ArrayList& outputs() const { return outputs_; }
  Device device() const { return device_; }

  // Copies values of the input's shape into it.
  void feed(size_t input, const Array& values);
  // Makes the plan that training needs, or inference if there are no gradients, but runs nothing.
  void compile() const;
  void forward(bool training);
  // Missing head gradients are ones. After a forward pass for inference, it first repeats that.
  void backward(Arrays head_gradients, bool training);
  // Drops what `backward` needs, so that writing to the inputs need not copy them first.
  void release_tape();
  // With an observer, the graph runs eagerly.
  void set_observer(SymbolFunction::Observer observer) { observer_ = std::move(observer); }

 private:
  ArrayList run(bool recording, const SymbolFunction::Observer& observer);
  Array leaf_for(size_t input);
  void write_back_states();

  std::shared_ptr<const CompiledSymbol> symbol_;
  std::vector<Input> inputs_;
  ArrayList outputs_;
  Device device_;
  SymbolFunction::Observer observer_;
  std::vector<size_t> first_uses_;  // of each input's gradient array, which several may share
  bool has_gradients_ = false;

  bool was_training_ = false;
  // What the last forward pass drew.
  std::vector<std::array<uint64_t, 2>> random_keys_;
  std::vector<Array> random_samples_;
  ArrayList leaves_;
  ArrayList heads_;
  std::vector<std::pair<Array, Array>> moved_states_;  // (on another device, its copy here)
};

// What `SymbolBinder::simple_bind` goes by. Names that the symbol lacks are ignored.
struct BindOptions {
  Device device;
  std::vector<GradReq> requests;  // one for each argument; or none, for no gradients
  std::map<std::string, PartialArray> known;
  std::map<std::string, StorageKind> storage_kinds;
  std::map<std::string, Device> group_devices;  // by the variables' `ctx_group`

  // It gives its auxiliary states, and the arguments in `shared_names` with their gradients.
  const Executor* shared = nullptr;
  std::set<std::string> shared_names;
  // Other arguments use this memory where they fit, and are added to it where they do not. A
  // gradient's key is "grad of NAME".
  std::map<std::string, Array, std::less<>>* buffers = nullptr;
};

struct ReshapeOptions {
  bool partial_shaping = false;  // arrays whose shapes were not given may change too
  bool allow_up_sizing = false;  // arrays may grow, into memory of their own
};

// Makes the executors of one symbol, which share its plans.
class SymbolBinder {
 public:
  explicit SymbolBinder(const Symbol& symbol);

  // The symbol's variables, with names but no arrays, in the order of every executor's inputs.
  const std::vector<Executor::Input>& variables() const { return variables_; }
  const CompiledSymbol& compiled() const { return *compiled_; }

  // `inputs` are the variables, with their arrays.
  Executor bind(std::vector<Executor::Input> inputs, Device device) const;
  // With new arrays of zeros, whose shapes, dtypes and storage follow from what is known.
  Executor simple_bind(const BindOptions& options) const;
  // An executor for other shapes, which shares the memory of one that this binder made.
  Executor reshape(const Executor& old, const std::map<std::string, PartialArray>& known,
                   const ReshapeOptions& options = {}) const;

 private:
  InferredArrays complete(const std::map<std::string, PartialArray>& known) const;
  Executor finish(std::vector<Executor::Input> inputs, const std::vector<PartialArray>& outputs,
                  Arrays old_outputs, Device device) const;

  Symbol symbol_;
  std::vector<Executor::Input> variables_;
  std::vector<bool> is_weight_;
  std::shared_ptr<const CompiledSymbol> compiled_;
};

}  // namespace glueball
#pragma GCC visibility pop

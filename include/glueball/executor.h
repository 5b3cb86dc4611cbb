// Symbols run from static plans.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "glueball/autograd.h"
#include "glueball/compiled_function.h"
#include "glueball/symbol.h"

#pragma GCC visibility push(default)
namespace glueball {

struct CompiledSymbol {
  explicit CompiledSymbol(const SymbolFunction& function)
      : eager(function), planned([function](Arrays inputs) { return function(inputs); }) {}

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
  };

  // Each `forward` writes to `outputs`, and replaces any that is null or has another shape or
  // dtype.
  Executor(std::shared_ptr<const CompiledSymbol> symbol, std::vector<Input> inputs,
           ArrayList outputs, Device device);

  const std::vector<Input>& inputs() const { return inputs_; }
  const ArrayList& outputs() const { return outputs_; }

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
  std::vector<std::array<uint64_t, 2>> random_keys_;  // that the last forward pass drew
  ArrayList leaves_;
  ArrayList heads_;
  std::vector<std::pair<Array, Array>> moved_states_;  // (on another device, its copy here)
};

}  // namespace glueball
#pragma GCC visibility pop

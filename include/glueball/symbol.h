// Graphs of named operators.
//
// - A Symbol is a list of outputs of nodes, which symbols share. Only attributes change once a node
//   is made.
// - Attributes are kept as the strings that MXNet writes, and an operator's are parsed once.
// - Nothing recurses along a graph, so its depth is limited only by memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/operator.h"

#pragma GCC visibility push(default)
namespace glueball {

// An operator's settings, beside annotations whose keys are spelled `__key__`.
using TextAttributes = std::map<std::string, std::string, std::less<>>;

struct SymbolNode;

class Symbol {
 public:
  struct Output {
    std::shared_ptr<SymbolNode> node;
    int index = 0;
  };
  // An operator's input. Those without a name fill the inputs that are left, in order.
  using Input = std::pair<std::string, Symbol>;
  enum class Inputs { kAll, kArguments, kAuxiliary };

  Symbol() = default;
  explicit Symbol(std::vector<Output> outputs) : outputs_(std::move(outputs)) {}

  static Symbol variable(std::string name, const TextAttributes& attributes = {});
  // Each input that the operator needs but is not given becomes a variable, such as NAME_weight.
  static Symbol apply(std::string_view op, std::string name, const std::vector<Input>& inputs,
                      const TextAttributes& attributes = {}, std::vector<Symbol> subgraphs = {});
  static Symbol group(const std::vector<Symbol>& symbols);

  const std::vector<Output>& outputs() const { return outputs_; }
  size_t size() const { return outputs_.size(); }
  Symbol operator[](size_t index) const;

  // These describe the node that all outputs come from. A group of several nodes has none.
  std::optional<std::string> name() const;
  std::optional<std::string> operator_name() const;  // "null" for a variable
  TextAttributes attributes() const;
  void set_attributes(const TextAttributes& attributes) const;

  std::vector<std::string> input_names(Inputs which = Inputs::kAll) const;
  std::vector<std::string> output_names() const;
  // For each variable, in the order of `input_names()`, whether an operator keeps state in it.
  std::vector<bool> auxiliary_flags() const;
  // The same for being such a state, or the weight or bias of a layer.
  std::vector<bool> weight_flags() const;
  // One symbol for each node, every node after its inputs.
  std::vector<Symbol> nodes() const;
  // The outputs of all nodes.
  Symbol internals() const;
  // The inputs of the nodes that the outputs come from.
  Symbol children() const;

  // A graph of new nodes, in which the named variables are replaced.
  Symbol copy(const std::vector<Input>& replacements = {},
              const std::optional<std::string>& new_name = std::nullopt) const;
  // A graph of new nodes, less the casts that automatic mixed precision has put in.
  Symbol without_amp_casts() const;

  // Nodes are numbered as they are made. This is the next number.
  static uint64_t next_serial();
  // The number of the node and the index of each output, which together identify it.
  std::vector<std::pair<uint64_t, int>> identities() const;
  // Cuts out the operators made since `serial`. Returns them as a graph of their own, and a group
  // of what each of its variables stands for in this one.
  std::pair<Symbol, Symbol> cut_since(uint64_t serial) const;

 private:
  std::vector<Output> outputs_;
};

struct InferenceOptions {
  bool shapes = true;
  bool dtypes = true;
  std::optional<DType> default_dtype;  // for the variables that nothing else decides
};

struct InferredArrays {
  std::vector<PartialArray> inputs;
  std::vector<PartialArray> outputs;
};

// Works out all that follows from `inputs`, which are in the order of `input_names()`, and from the
// variables' own `__shape__` and `__dtype__`. Throws on a contradiction.
InferredArrays infer(const Symbol& symbol, std::vector<PartialArray> inputs,
                     const InferenceOptions& options = {});

// A shape as users write it. Outside NumPy's shape mode, 0 and the empty shape mean "unknown".
std::optional<Shape> partial_shape(Shape shape);

struct FlatGraph;

// A symbol as a function of arrays, which calls its operators in order. Give it to
// `CompiledFunction` to have it run from static plans.
class SymbolFunction {
 public:
  // Is shown each input and output of each operator, under MXNet's name for it. In a backward pass
  // it is shown the gradients of the inputs, as the outputs of NAME_backward.
  using Observer = std::function<void(const std::string& name, const Array&, bool is_output)>;

  // Takes the variables in the order of `symbol.input_names()`.
  explicit SymbolFunction(const Symbol& symbol);
  // Takes them in this order, which may also name arrays that the graph does not use.
  SymbolFunction(const Symbol& symbol, const std::vector<std::string>& input_names);

  ArrayList operator()(Arrays inputs, const Observer& observer = nullptr) const;

 private:
  std::shared_ptr<const FlatGraph> graph_;
  std::vector<size_t> sources_;  // for each variable, its place among the arguments
  size_t input_count_ = 0;
};

inline ArrayList evaluate(const Symbol& symbol, Arrays inputs) {
  return SymbolFunction(symbol)(inputs);
}

// Some operators take their inputs and outputs from the node that uses them: control flow from its
// subgraphs, and `Custom` from the user's code. A factory makes the operator for one such node.
using OperatorFactory = std::function<std::shared_ptr<const Operator>(
    const TextAttributes& attributes, const std::vector<Symbol>& subgraphs)>;
// Replaces any earlier factory of that name.
void define_operator_factory(const std::string& name, OperatorFactory factory);

}  // namespace glueball
#pragma GCC visibility pop

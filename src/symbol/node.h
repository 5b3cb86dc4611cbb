// What symbols are made of, for the code that walks, reads and writes graphs.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "glueball/symbol.h"
#include "ops/traits.h"

namespace glueball {

// An operator with a node's settings parsed and its inputs chosen. It never changes once shared.
class Operation {
 public:
  struct Slot {
    std::string name;
    int parameter = 0;
  };

  // Throws for an unknown operator, and for a setting that is unknown, malformed or missing.
  Operation(std::string_view name, const TextAttributes& attributes,
            const std::vector<Symbol>& subgraphs);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  // Decides which inputs the node has, if it is given `count` of which these are `named`.
  void choose_inputs(size_t count, const std::vector<std::string_view>& named = {});
  void set_inputs(std::vector<Slot> slots) { slots_ = std::move(slots); }
  // For an operator that does not say how many outputs it has, as an unregistered `Custom` cannot.
  void assume_output_count(int64_t count);

  const Operator& op() const { return *op_; }
  Attributes attributes() const { return {*op_, pointers_}; }
  bool has(Trait trait) const { return op_->has(trait, attributes()); }
  const std::vector<Slot>& inputs() const { return slots_; }
  bool is_auxiliary(size_t input) const {
    return op_->parameters[slots_[input].parameter].is_auxiliary;
  }
  bool is_weight(size_t input) const;
  // How many inputs a list parameter takes, or nothing if the operator has no such parameter.
  std::optional<size_t> list_size() const;
  int output_count() const { return output_count_; }
  std::string output_suffix(int output) const;

  // Whether it creates an array whose shape is left for its users to decide, and what is known.
  bool has_open_shape() const;
  std::optional<Shape> open_shape() const;

  ArrayList call(Arrays inputs) const;
  ArrayList create(const Shape& decided_shape) const;

 private:
  std::vector<std::string> list_names(size_t count) const;
  void set_output_count(int64_t count);

  std::shared_ptr<const Operator> made_by_factory_;
  const Operator* op_;
  std::vector<Argument> arguments_;  // one for each parameter; None for the inputs
  std::vector<const Argument*> pointers_;
  std::vector<Slot> slots_;
  size_t declared_list_size_ = 0;
  int output_count_ = 1;
};

struct SymbolNode {
  SymbolNode();
  SymbolNode(const SymbolNode& other);
  SymbolNode& operator=(const SymbolNode&) = delete;
  ~SymbolNode();

  bool is_variable() const { return operation == nullptr; }
  bool has(Trait trait) const { return !is_variable() && operation->has(trait); }
  int output_count() const { return is_variable() ? 1 : operation->output_count(); }
  std::string output_name(int output) const;
  // Makes a variable, with the node's annotations, for each input that is null.
  void add_missing_variables();
  // Gives the variables among its inputs the `__init__` that the operator suggests for them.
  void suggest_initializers() const;

  const uint64_t serial;
  std::string name;
  TextAttributes attributes;
  std::shared_ptr<const Operation> operation;
  std::vector<Symbol::Output> inputs;
  std::vector<Symbol> subgraphs;
};
using NodePointer = std::shared_ptr<SymbolNode>;

bool is_annotation(std::string_view key);
// Whether MXNet takes `key` for the annotation `__key__`, as it does `lr_mult`.
bool is_bare_annotation(std::string_view key);
Symbol all_outputs(const NodePointer& node);
// Depth first from the outputs, each node after its inputs. This is the order of MXNet's lists.
// The walk does not go behind a node that is older than `since`.
std::vector<NodePointer> sorted_nodes(const Symbol& symbol, uint64_t since = 0);

// Says where a graph's creation operators put their arrays, until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(Device device) { set_default_device(device); }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { set_default_device(previous_); }

 private:
  Device previous_ = default_device();
};

// Rethrows an error with the node's name in front.
[[noreturn]] void fail_in_node(const Error& error, std::string_view node);

// A graph with its values numbered, so that a pass over it needs no hashing.
struct FlatGraph {
  using Values = SmallVector<size_t, 4>;
  struct Variable {
    NodePointer node;
    size_t value;
  };
  struct Step {
    NodePointer node;
    std::shared_ptr<const Operation> operation;
    Values inputs;
    size_t first_output;
    Values last_uses;  // the values that no later step needs
  };

  explicit FlatGraph(const Symbol& symbol);

  std::vector<Variable> variables;
  std::vector<Step> steps;
  std::vector<size_t> outputs;
  size_t value_count = 0;
};

// What is known of every value of the graph, given this of its variables.
std::vector<PartialArray> infer_values(const FlatGraph& graph, std::vector<PartialArray> variables,
                                       const InferenceOptions& options);

// What MXNet's monitors call the inputs of a node.
std::vector<std::string> watched_input_names(const SymbolNode& node);

}  // namespace glueball

// Building graphs, and asking about their structure.
#include "glueball/symbol.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "core/check.h"
#include "symbol/rewriter.h"

namespace glueball {
namespace {

std::atomic<uint64_t> node_count;

void merge_attributes(TextAttributes& into, const TextAttributes& attributes) {
  for (const auto& [key, value] : attributes) {
    into[is_bare_annotation(key) ? "__" + key + "__" : key] = value;
  }
}

SymbolNode* only_node(const Symbol& symbol) {
  const auto& outputs = symbol.outputs();
  const auto differs = [&](const Symbol::Output& output) { return output.node != outputs[0].node; };
  if (outputs.empty() || std::any_of(outputs.begin(), outputs.end(), differs)) return nullptr;
  return outputs[0].node.get();
}

const Symbol::Output& only_output(const Symbol& symbol) {
  require(symbol.size() == 1, "an input must be one output, but '{}' has {}; pick one by index",
          symbol.name().value_or("a group"), symbol.size());
  return symbol.outputs()[0];
}

// One entry for each of the operation's inputs, with a null node for those that are not given.
std::vector<Symbol::Output> place_inputs(Operation& operation,
                                         const std::vector<Symbol::Input>& inputs) {
  std::vector<std::string_view> named;
  for (const auto& input : inputs) {
    if (!input.first.empty()) named.emplace_back(input.first);
  }
  operation.choose_inputs(inputs.size(), named);
  const auto& slots = operation.inputs();
  std::vector<Symbol::Output> placed(slots.size());
  for (const auto& input : inputs) {
    if (input.first.empty()) continue;
    const auto slot = std::find_if(slots.begin(), slots.end(),
                                   [&](const auto& each) { return each.name == input.first; });
    require(slot != slots.end(), "{} has no input '{}' with these attributes", operation.op().name,
            input.first);
    Symbol::Output& place = placed[slot - slots.begin()];
    require(!place.node, "the input '{}' is given twice", input.first);
    place = only_output(input.second);
  }
  auto next = placed.begin();
  for (const auto& input : inputs) {
    if (!input.first.empty()) continue;
    while (next->node) ++next;
    *next = only_output(input.second);
  }
  return placed;
}

std::vector<bool> variables_used_as(const Symbol& symbol, bool (Operation::*role)(size_t) const) {
  const std::vector<NodePointer> nodes = sorted_nodes(symbol);
  std::unordered_set<const SymbolNode*> used;
  for (const NodePointer& node : nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if ((*node->operation.*role)(i)) used.insert(node->inputs[i].node.get());
    }
  }
  std::vector<bool> flags;
  for (const NodePointer& node : nodes) {
    if (node->is_variable()) flags.push_back(used.contains(node.get()));
  }
  return flags;
}

}  // namespace

SymbolNode::SymbolNode() : serial(node_count++) {}

SymbolNode::SymbolNode(const SymbolNode& other)
    : serial(node_count++),
      name(other.name),
      attributes(other.attributes),
      operation(other.operation),
      inputs(other.inputs),
      subgraphs(other.subgraphs) {}

// Left to their own destructors, a long chain of nodes would overflow the stack.
SymbolNode::~SymbolNode() {
  std::vector<Symbol::Output> orphans = std::move(inputs);
  while (!orphans.empty()) {
    const NodePointer node = std::move(orphans.back().node);
    orphans.pop_back();
    if (node.use_count() != 1) continue;
    for (auto& input : node->inputs) orphans.push_back(std::move(input));
    node->inputs.clear();
  }
}

std::string SymbolNode::output_name(int output) const {
  if (is_variable()) return name;
  return (name.empty() ? "" : name + "_") + operation->output_suffix(output);
}

void SymbolNode::add_missing_variables() {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].node) continue;
    TextAttributes annotations = attributes;
    std::erase_if(annotations, [](const auto& entry) { return !is_annotation(entry.first); });
    const std::string prefix = name.empty() ? "" : name + "_";
    inputs[i] = Symbol::variable(prefix + operation->inputs()[i].name, annotations).outputs()[0];
  }
}

void SymbolNode::suggest_initializers() const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& initializers = operation->op().initializers;
    const auto suggested = initializers.find(operation->inputs()[i].name);
    if (suggested != initializers.end() && inputs[i].node->is_variable()) {
      inputs[i].node->attributes.emplace("__init__", suggested->second);
    }
  }
}

Symbol all_outputs(const NodePointer& node) {
  std::vector<Symbol::Output> outputs;
  outputs.reserve(node->output_count());
  for (int i = 0; i < node->output_count(); ++i) outputs.push_back({node, i});
  return Symbol(std::move(outputs));
}

std::vector<NodePointer> sorted_nodes(const Symbol& symbol, uint64_t since) {
  struct Visit {
    const NodePointer* node;
    size_t next_input;
  };
  std::vector<NodePointer> sorted;
  std::unordered_set<const SymbolNode*> seen;
  std::vector<Visit> path;
  const auto enter = [&](const NodePointer& node) {
    if (seen.insert(node.get()).second) path.push_back({&node, 0});
  };
  for (const auto& output : symbol.outputs()) {
    enter(output.node);
    while (!path.empty()) {
      const NodePointer& node = *path.back().node;
      if (node->serial >= since && path.back().next_input < node->inputs.size()) {
        enter(node->inputs[path.back().next_input++].node);
      } else {
        sorted.push_back(node);
        path.pop_back();
      }
    }
  }
  return sorted;
}

void fail_in_node(const Error& error, std::string_view node) {
  fail(error.kind(), "Error in operator {}: {}", node, error.what());
}

Symbol Symbol::variable(std::string name, const TextAttributes& attributes) {
  const auto node = std::make_shared<SymbolNode>();
  node->name = std::move(name);
  merge_attributes(node->attributes, attributes);
  return all_outputs(node);
}

Symbol Symbol::apply(std::string_view op, std::string name, const std::vector<Input>& inputs,
                     const TextAttributes& attributes, std::vector<Symbol> subgraphs) {
  const auto node = std::make_shared<SymbolNode>();
  node->name = std::move(name);
  node->subgraphs = std::move(subgraphs);
  merge_attributes(node->attributes, attributes);
  try {
    const auto operation = std::make_shared<Operation>(op, node->attributes, node->subgraphs);
    node->inputs = place_inputs(*operation, inputs);
    node->operation = operation;
  } catch (const Error& error) {
    fail_in_node(error, node->name);
  }
  node->add_missing_variables();
  node->suggest_initializers();
  return all_outputs(node);
}

Symbol Symbol::group(const std::vector<Symbol>& symbols) {
  std::vector<Output> outputs;
  for (const Symbol& symbol : symbols) {
    outputs.insert(outputs.end(), symbol.outputs_.begin(), symbol.outputs_.end());
  }
  return Symbol(std::move(outputs));
}

Symbol Symbol::operator[](size_t index) const {
  if (index >= size()) fail(ErrorKind::kIndex, "there is no output {} among {}", index, size());
  return Symbol({outputs_[index]});
}

std::optional<std::string> Symbol::name() const {
  const SymbolNode* node = only_node(*this);
  return node != nullptr ? std::optional(node->name) : std::nullopt;
}

std::optional<std::string> Symbol::operator_name() const {
  const SymbolNode* node = only_node(*this);
  if (node == nullptr) return std::nullopt;
  return node->is_variable() ? "null" : node->operation->op().name;
}

TextAttributes Symbol::attributes() const {
  const SymbolNode* node = only_node(*this);
  return node != nullptr ? node->attributes : TextAttributes();
}

void Symbol::set_attributes(const TextAttributes& attributes) const {
  SymbolNode* node = only_node(*this);
  require(node != nullptr, "attributes belong to one node, but this symbol is a group");
  TextAttributes merged = node->attributes;
  merge_attributes(merged, attributes);
  if (!node->is_variable()) {
    const Operation& old = *node->operation;
    const auto operation = std::make_shared<Operation>(old.op().name, merged, node->subgraphs);
    operation->choose_inputs(node->inputs.size());
    operation->assume_output_count(old.output_count());
    require(operation->inputs().size() == node->inputs.size() &&
                operation->output_count() == old.output_count(),
            "these attributes would change the inputs or outputs of '{}'", node->name);
    operation->set_inputs(old.inputs());
    node->operation = operation;
  }
  node->attributes = std::move(merged);
}

std::vector<bool> Symbol::auxiliary_flags() const {
  return variables_used_as(*this, &Operation::is_auxiliary);
}

std::vector<bool> Symbol::weight_flags() const {
  return variables_used_as(*this, &Operation::is_weight);
}

std::vector<std::string> Symbol::input_names(Inputs which) const {
  const std::vector<bool> flags = which == Inputs::kAll ? std::vector<bool>() : auxiliary_flags();
  std::vector<std::string> names;
  size_t variable = 0;
  for (const NodePointer& node : sorted_nodes(*this)) {
    if (!node->is_variable()) continue;
    if (which == Inputs::kAll || flags[variable++] == (which == Inputs::kAuxiliary)) {
      names.push_back(node->name);
    }
  }
  return names;
}

std::vector<std::string> Symbol::output_names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Output& output : outputs_) names.push_back(output.node->output_name(output.index));
  return names;
}

std::vector<Symbol> Symbol::nodes() const {
  std::vector<Symbol> symbols;
  for (const NodePointer& node : sorted_nodes(*this)) symbols.push_back(all_outputs(node));
  return symbols;
}

Symbol Symbol::internals() const { return group(nodes()); }

Symbol Symbol::children() const {
  std::vector<Output> inputs;
  std::unordered_set<const SymbolNode*> seen;
  for (const Output& output : outputs_) {
    if (!seen.insert(output.node.get()).second) continue;
    inputs.insert(inputs.end(), output.node->inputs.begin(), output.node->inputs.end());
  }
  return Symbol(std::move(inputs));
}

Symbol Symbol::copy(const std::vector<Input>& replacements,
                    const std::optional<std::string>& new_name) const {
  std::unordered_map<std::string_view, const Symbol*> by_name;
  for (const auto& [name, symbol] : replacements) by_name[name] = &symbol;
  auto unused = by_name;
  SymbolRewriter rewriter(*this);
  Symbol copy = rewriter.rewrite([&](const NodePointer& node) {
    const auto found = node->is_variable() ? by_name.find(node->name) : by_name.end();
    if (found == by_name.end()) return false;
    unused.erase(found->first);
    rewriter.replace({node}, only_output(*found->second));
    return true;
  });
  if (!unused.empty()) fail("the symbol has no input '{}' to replace", unused.begin()->first);
  const SymbolNode* head = only_node(*this);
  if (new_name && head != nullptr && !head->is_variable()) only_node(copy)->name = *new_name;
  return copy;
}

uint64_t Symbol::next_serial() { return node_count; }

std::vector<std::pair<uint64_t, int>> Symbol::identities() const {
  std::vector<std::pair<uint64_t, int>> identities;
  identities.reserve(size());
  for (const Output& output : outputs_) identities.emplace_back(output.node->serial, output.index);
  return identities;
}

std::pair<Symbol, Symbol> Symbol::cut_since(uint64_t serial) const {
  std::unordered_map<const SymbolNode*, Symbol> inner;
  std::unordered_map<const SymbolNode*, Output> stands_for;
  const auto redirected = [&](std::vector<Output> outputs) {
    for (Output& output : outputs) output = inner[output.node.get()].outputs_[output.index];
    return outputs;
  };
  for (const NodePointer& node : sorted_nodes(*this, serial)) {
    Symbol& copy = inner[node.get()];
    if (node->serial >= serial && !node->is_variable()) {
      const auto operation = std::make_shared<SymbolNode>(*node);
      operation->inputs = redirected(node->inputs);
      copy = all_outputs(operation);
      continue;
    }
    const TextAttributes attributes = node->is_variable() ? node->attributes : TextAttributes();
    for (int i = 0; i < node->output_count(); ++i) {
      copy.outputs_.push_back(variable(node->output_name(i), attributes).outputs_[0]);
      stands_for[copy.outputs_.back().node.get()] = {node, i};
    }
  }
  const Symbol graph(redirected(outputs_));
  std::vector<Output> captured;
  for (const NodePointer& node : sorted_nodes(graph)) {
    if (node->is_variable()) captured.push_back(stands_for[node.get()]);
  }
  return {graph, Symbol(std::move(captured))};
}

}  // namespace glueball

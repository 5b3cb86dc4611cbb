#include "symbol/rewriter.h"

#include "core/check.h"

namespace glueball {

SymbolRewriter::SymbolRewriter(Symbol symbol)
    : symbol_(std::move(symbol)), nodes_(sorted_nodes(symbol_)) {
  for (const NodePointer& node : nodes_) {
    for (const SymbolValue& input : node->inputs) uses_[input].readers.push_back(node);
  }
  for (const SymbolValue& output : symbol_.outputs()) uses_[output].is_output = true;
}

std::span<const NodePointer> SymbolRewriter::readers(const SymbolValue& value) const {
  const auto found = uses_.find(value);
  if (found == uses_.end()) return {};
  return found->second.readers;
}

bool SymbolRewriter::is_output(const SymbolValue& value) const {
  const auto found = uses_.find(value);
  return found != uses_.end() && found->second.is_output;
}

NodePointer SymbolRewriter::sole_reader(const SymbolValue& value) const {
  const std::span<const NodePointer> all = readers(value);
  return all.size() == 1 && !is_output(value) ? all[0] : nullptr;
}

Symbol SymbolRewriter::rewrite(const std::function<bool(const NodePointer&)>& rule) {
  replacements_.clear();
  for (const NodePointer& node : nodes_) {
    if (!rule(node)) copy(node, values(node->inputs));
  }
  return Symbol(values(symbol_.outputs()));
}

SymbolValue SymbolRewriter::value(const SymbolValue& old) const {
  const auto found = replacements_.find(old);
  if (found == replacements_.end()) fail("the value {} has no replacement", name_of(old));
  return found->second;
}

SymbolValues SymbolRewriter::values(std::span<const SymbolValue> old) const {
  SymbolValues all;
  for (const SymbolValue& each : old) all.push_back(value(each));
  return all;
}

void SymbolRewriter::replace(const SymbolValue& old, SymbolValue replacement) {
  replacements_[old] = std::move(replacement);
}

NodePointer SymbolRewriter::copy(const NodePointer& old, SymbolValues inputs) {
  auto node = std::make_shared<SymbolNode>(*old);
  node->inputs = std::move(inputs);
  for (int i = 0; i < node->output_count(); ++i) replace({old, i}, {node, i});
  return node;
}

SymbolValue add_node(std::string_view op, std::string name, const SymbolValues& inputs,
                     const TextAttributes& attributes, std::vector<Symbol> subgraphs) {
  std::vector<Symbol::Input> unnamed;
  for (const SymbolValue& input : inputs) unnamed.emplace_back("", Symbol({input}));
  return Symbol::apply(op, std::move(name), unnamed, attributes, std::move(subgraphs)).outputs()[0];
}

SymbolValue add_variable(std::string name, const Shape& shape, DType dtype) {
  return Symbol::variable(std::move(name), {{"__shape__", to_string(Argument(shape))},
                                            {"__dtype__", text("{}", static_cast<int>(dtype))}})
      .outputs()[0];
}

bool is_call_of(const SymbolNode& node, std::string_view op) {
  if (node.is_variable()) return false;
  const Operator& own = node.operation->op();
  return own.name == op || std::ranges::count(own.aliases, op) > 0;
}

}  // namespace glueball

// What transformations of symbols are written with. One looks for patterns in the old graph, and
// builds their replacements from new nodes:
//
//   const Symbol result = rewriter.rewrite([&](const NodePointer& node) {
//     if (/* `node` is not the last of a pattern */) return false;
//     rewriter.replace({node}, add_node("relu", node->name, {rewriter.value(node->inputs[0])}));
//     return true;
//   });
//
// The pattern's earlier nodes go once nothing reads them, and so does a new node that nothing
// reads. The old graph is left as it was, and shares no node with the new one.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "symbol/node.h"

namespace glueball {

using Names = std::set<std::string, std::less<>>;

// One output of a node.
using SymbolValue = Symbol::Output;
using SymbolValues = std::vector<SymbolValue>;

struct ByIdentity {
  bool operator()(const SymbolValue& a, const SymbolValue& b) const {
    return std::pair(a.node->serial, a.index) < std::pair(b.node->serial, b.index);
  }
};
template <class T>
using SymbolValueMap = std::map<SymbolValue, T, ByIdentity>;

class SymbolRewriter {
 public:
  explicit SymbolRewriter(Symbol symbol);

  // Questions, all about the old graph. Each node comes after its inputs.
  const std::vector<NodePointer>& nodes() const { return nodes_; }
  // In order; a node that reads the value twice is there twice.
  std::span<const NodePointer> readers(const SymbolValue& value) const;
  bool is_output(const SymbolValue& value) const;
  // Null unless the value is read just once, and is not an output.
  NodePointer sole_reader(const SymbolValue& value) const;

  // Calls `rule` on each node in order. If it returns true, it has replaced those outputs of the
  // node that are still read. Otherwise the node is copied.
  Symbol rewrite(const std::function<bool(const NodePointer&)>& rule);
  // For use in a rule: the new value for one of an earlier node, and the reverse.
  SymbolValue value(const SymbolValue& old) const;
  SymbolValues values(std::span<const SymbolValue> old) const;
  void replace(const SymbolValue& old, SymbolValue replacement);
  // Replaces all outputs of a node by those of a copy that has these inputs, and returns the copy.
  NodePointer copy(const NodePointer& old, SymbolValues inputs);

 private:
  struct Uses {
    std::vector<NodePointer> readers;
    bool is_output = false;
  };

  Symbol symbol_;
  std::vector<NodePointer> nodes_;
  SymbolValueMap<Uses> uses_;
  SymbolValueMap<SymbolValue> replacements_;
};

// The first output of a new node.
SymbolValue add_node(std::string_view op, std::string name, const SymbolValues& inputs,
                     const TextAttributes& attributes = {}, std::vector<Symbol> subgraphs = {});
// A new variable that states its shape and dtype.
SymbolValue add_variable(std::string name, const Shape& shape, DType dtype);
// Whether the node calls this operator, under any of its names.
bool is_call_of(const SymbolNode& node, std::string_view op);
inline std::string name_of(const SymbolValue& value) {
  return value.node->output_name(value.index);
}

}  // namespace glueball

// What passes are written with. A pass looks for patterns in the old graph, and builds their
// replacements by calling primitives, as any other code does:
//
//   rewriter.rewrite([&](const Graph::Node& node) {
//     if (/* `node` is not the last of a pattern */) return false;
//     rewriter.replace(node.outputs[0], fused(rewriter.array(a), rewriter.array(b)));
//     return true;
//   });
//
// The pattern's earlier nodes go once nothing reads them. A replaced value keeps its layout, so the
// rest of the graph stays valid. A graph holds both directions: a value that backward needs has a
// reader there. A pattern must not make a forward value depend on a backward one.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "core/specs/elementwise.h"
#include "plan/program.h"

namespace glueball::plan {

class Rewriter {
 public:
  explicit Rewriter(Program& program);

  // Questions, all about the graph as it was before `rewrite`.
  const Graph& graph() const { return program_.graph; }
  const Layout& layout(ValueId value) const { return graph().values[value].layout; }
  int position(const Graph::Node& node) const {
    return static_cast<int>(&node - graph().nodes.data());
  }
  Stage stage(const Graph::Node& node) const { return stages_[position(node)]; }
  // Null for an input or a constant.
  const Graph::Node* producer(ValueId value) const;
  // In order; a node that reads the value twice is there twice.
  std::span<const Graph::Node* const> readers(ValueId value) const { return readers_[value]; }
  bool is_output(ValueId value) const { return is_output_[value]; }
  // Whether work that reads only such values is kept from call to call.
  bool is_constant(ValueId value) const;
  // Null unless the value is read just once, and is not an output.
  const Graph::Node* sole_reader(ValueId value) const;
  // The value of a constant whose elements are all one element.
  std::optional<Scalar> scalar(ValueId value) const;
  // Whether the back end of `output`'s device could compute it from `inputs` with this spec.
  template <class Spec>
  bool has_kernel(const Spec& spec, const ValueIds& inputs, ValueId output) const {
    return has_kernel(spec_number<Spec>(), &spec, inputs, output);
  }

  // Calls `rule` on each node in order. If it returns true, it has replaced those outputs of the
  // node that are still read, and the node is dropped. A Rewriter rewrites once.
  void rewrite(const std::function<bool(const Graph::Node&)>& rule);
  // For use in a rule: the array for a value of an earlier node, and the reverse.
  Array array(ValueId value) const;
  ArrayList arrays(std::span<const ValueId> values) const;
  void replace(ValueId value, const Array& replacement);

 private:
  bool has_kernel(int spec_number, const void* spec, const ValueIds& inputs, ValueId output) const;

  Program& program_;
  std::vector<Stage> stages_;
  std::vector<SmallVector<const Graph::Node*, 2>> readers_;
  std::vector<bool> is_output_;
  std::vector<ValueId> replacements_;
};

template <class Spec>
bool has_node(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Graph::Node& node) { return node.primitive->as<Spec>() != nullptr; });
}

// False for null.
bool is_map(const Graph::Node* node, ElementOp op);
spec::FusedMap as_fused(const spec::Map& map);

// The memory from `offset` elements after the first of `x`, under another layout. For passes only:
// it has no gradient.
Array reinterpret(const Array& x, const Layout& layout, int64_t offset = 0);

}  // namespace glueball::plan

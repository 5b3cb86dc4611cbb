#include "symbol/recorded.h"

#include <algorithm>

#include "autograd/tape.h"
#include "core/check.h"
#include "ops/history.h"

namespace glueball {
namespace {

using Nodes = std::map<uint64_t, const TapeNode*>;  // by sequence, so each after those it reads

Nodes nodes_behind(const Array& array) {
  Nodes nodes;
  std::vector<const TapeNode*> pending = {node_of(array)};
  while (!pending.empty()) {
    const TapeNode* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !nodes.emplace(node->sequence, node).second) continue;
    for (const TapeEdge& edge : node->edges) pending.push_back(edge.node.get());
  }
  return nodes;
}

const RecordedCall* call_of(const TapeNode& node) {
  return static_cast<const RecordedCall*>(node.call.get());
}

// Leaves out the primitives inside operators.
Nodes results_behind(const Array& array) {
  const Nodes all = nodes_behind(array);
  Nodes results = {*all.rbegin()};
  for (auto newest = results.end(); newest != results.begin();) {
    const RecordedCall* call = call_of(*(--newest)->second);
    if (call == nullptr) continue;
    for (const auto& input : call->inputs) {
      if (const auto found = all.find(input.second.sequence); found != all.end()) {
        results.insert(*found);
      }
    }
  }
  return results;
}

class GraphBuilder {
 public:
  void add(const TapeNode& node) {
    if (const RecordedCall* call = call_of(node)) return add_call(*call);
    if (!node.edges.empty()) {
      fail(ErrorKind::kNotImplemented,
           "get_symbol: part of the computation is no operator: it is a hybridized block, a "
           "Function, a Custom operator, or indexing with []");
    }
    symbols_[{node.sequence, 0}] = Symbol::variable(text("var{}", variable_count_++));
  }

  Symbol symbol_for(TapePlace place) {
    const auto found = symbols_.find(place);
    if (found != symbols_.end()) return found->second;
    return Symbol::variable(text("null{}", untracked_count_++));
  }

 private:
  void add_call(const RecordedCall& call) {
    const auto is_known = [&](TapePlace result) { return symbols_.contains(result); };
    if (std::any_of(call.results.begin(), call.results.end(), is_known)) return;

    const std::vector<Parameter>& parameters = call.op->parameters;
    std::vector<Symbol::Input> inputs;
    for (const auto& [index, place] : call.inputs) {
      const bool is_named = parameters[index].type == ArgumentType::kArray;
      inputs.emplace_back(is_named ? parameters[index].name : "", symbol_for(place));
    }
    TextAttributes attributes;
    for (const auto& [index, value] : call.settings) {
      attributes[parameters[index].name] = to_string(value);
    }
    const Symbol outputs =
        Symbol::apply(call.op->name, text("node_{}", call_count_++), inputs, attributes);
    for (size_t i = 0; i < std::min(outputs.size(), call.results.size()); ++i) {
      if (call.results[i] != TapePlace{}) symbols_[call.results[i]] = outputs[i];
    }
  }

  std::map<TapePlace, Symbol> symbols_;
  int variable_count_ = 0;
  int untracked_count_ = 0;
  int call_count_ = 0;
};

}  // namespace

Symbol recorded_symbol(const Array& array) {
  require(is_tracked(array),
          "get_symbol: the array is not in a computational graph. Compute it inside "
          "autograd.record() from arrays that have attach_grad(), and ask before backward()");
  GraphBuilder builder;
  for (const auto& entry : results_behind(array)) builder.add(*entry.second);
  return builder.symbol_for(TapePlace::of(array));
}

}  // namespace glueball

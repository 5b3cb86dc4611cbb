#include "plan/program.h"

#include <bit>
#include <numeric>
#include <typeinfo>

#include "autograd/tape.h"
#include "core/buffer.h"
#include "primitives/append.h"
#include "primitives/assemble.h"
#include "primitives/random_replay.h"

namespace glueball::plan {
namespace {

using Source = Graph::Source;

// Watches for `assign` to the arguments, which gives their handles new values.
class WriteWatcher {
 public:
  WriteWatcher(Tracer& tracer, Arrays arguments)
      : tracer_(tracer), arguments_(arguments), values_(tracer.graph().inputs) {}

  // The arguments written since the last call. Their new values become outputs.
  std::vector<size_t> take_writes() {
    std::vector<size_t> written;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const ValueId value = tracer_.value_of(arguments_[i]);
      if (std::exchange(values_[i], value) == value) continue;
      written.push_back(i);
      tracer_.graph().outputs.push_back(value);
    }
    return written;
  }

 private:
  Tracer& tracer_;
  Arrays arguments_;
  std::vector<ValueId> values_;
};

void trace_backward(Tracer& tracer, Arrays arguments, Arrays results, Program& program) {
  ArrayList heads;
  ArrayList head_gradients;
  for (size_t i = 0; i < results.size(); ++i) {
    const Array& result = results[i];
    if (!is_tracked(result)) continue;
    program.heads.push_back(i);
    program.effect = std::max(program.effect, effect_behind(result));
    heads.push_back(result);
    head_gradients.push_back(
        tracer.add_input(Layout::dense_like(result.layout(), result.dtype()), result.device()));
  }
  const ArrayList gradients =
      propagate(heads, arguments, head_gradients, {.training = modes().training});
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    program.gradients.push_back(i);
    const ValueId value = tracer.value_of(gradients[i]);
    tracer.graph().outputs.push_back(value);
  }
}

bool changes_nothing(const Graph& graph, const Graph::Node& node) {
  if (!node.primitive->is_view() && node.primitive->as<CopyAs>() == nullptr) return false;
  const Layout& input = graph.values[node.inputs[0]].layout;
  return input == graph.values[node.outputs[0]].layout &&
         (!node.primitive->is_view() || node.primitive->view(input).offset == 0);
}

// The distinct nodes so far. Every pass fills one anew, so it allocates only once.
class DistinctNodes {
 public:
  explicit DistinctNodes(size_t most) : slots_(std::bit_ceil(2 * most + 1)) {}

  // An equal node that came earlier, or else this one.
  const Graph::Node& first_like(const Graph::Node& node) {
    uint64_t hash = node.primitive->hash();
    for (const ValueId input : node.inputs) {
      hash = (std::rotl(hash, 26) ^ static_cast<uint64_t>(input)) * 0x9e37'79b9'7f4a'7c15;
    }
    for (size_t place = hash >> 32;; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (slot.node == nullptr) {
        slot = {hash, &node};
        return node;
      }
      if (slot.hash == hash && are_equal_nodes(*slot.node, node)) return *slot.node;
    }
  }

 private:
  struct Slot {
    uint64_t hash = 0;
    const Graph::Node* node = nullptr;
  };
  std::vector<Slot> slots_;
};

}  // namespace

bool is_constant_argument(const Array& argument) {
  return is_constant(argument) && !(modes().recording && is_tracked(argument));
}

Program lower(const CompiledFunction::Function& function, Arrays arguments) {
  Program program;
  Tracer tracer;
  const AppendingScope appending;
  const bool is_recorded = modes().recording && any_tracked(arguments);
  ArrayList inputs;
  for (const Array& argument : arguments) {
    const Array input = tracer.add_input(argument.layout(), argument.device());
    inputs.push_back(is_recorded && is_tracked(argument) ? track(input) : input);
    program.is_constant.push_back(is_constant_argument(argument));
  }
  const BlockingScope blocking;  // it has finished with the arguments
  WriteWatcher watcher(tracer, inputs);

  std::vector<RandomKey> no_keys;
  std::vector<Array> samples;
  const RandomLog log(no_keys, samples);
  const ArrayList results = function(inputs);
  for (const Array& result : results) {
    const ValueId value = tracer.value_of(result);
    tracer.graph().outputs.push_back(value);
  }
  program.argument_count = arguments.size();
  program.result_count = results.size();
  program.forward_writes = watcher.take_writes();
  for (const Array& sample : samples) tracer.graph().outputs.push_back(tracer.value_of(sample));
  program.sample_count = samples.size();
  if (is_recorded) {
    trace_backward(tracer, inputs, results, program);
    program.backward_writes = watcher.take_writes();
  }
  for (const auto* writes : {&program.forward_writes, &program.backward_writes}) {
    for (const size_t argument : *writes) program.is_constant[argument] = false;
  }

  program.graph = std::move(tracer.graph());
  simplify(program.graph);
  for (const Graph::Value& value : program.graph.values) {
    if (value.source == Source::kUnbound) throw NeedsValues();
    // A plan has one arena.
    const Device first = program.graph.values[0].device;
    if (value.device != first && !(value.device.is_host() && first.is_host())) throw NeedsValues();
  }
  return program;
}

std::vector<bool> needed_nodes(const Graph& graph, std::span<const ValueId> values) {
  std::vector<bool> needed(graph.nodes.size());
  const auto need = [&](ValueId id) {
    if (graph.values[id].source == Source::kNode) needed[graph.values[id].index] = true;
  };
  std::for_each(values.begin(), values.end(), need);
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    const ValueIds& inputs = graph.nodes[node].inputs;
    if (needed[node]) std::for_each(inputs.begin(), inputs.end(), need);
  }
  return needed;
}

std::vector<Stage> stages_of(const Program& program) {
  const Graph& graph = program.graph;
  const std::vector<bool> is_forward =
      needed_nodes(graph, std::span(graph.outputs).first(program.forward_output_count()));
  std::vector<Stage> stages;
  const auto is_constant = [&](ValueId id) {
    const Graph::Value& value = graph.values[id];
    const auto index = static_cast<size_t>(value.index);
    switch (value.source) {
      case Source::kNode:
        return stages[index] == Stage::kPrologue;
      case Source::kInput:
        return index < program.argument_count && program.is_constant[index];
      default:
        return value.source == Source::kConstant;
    }
  };
  for (const Graph::Node& node : graph.nodes) {
    const bool is_sized = !program.is_sized.empty() && program.is_sized[stages.size()];
    const Stage stage =
        !is_sized && std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)
            ? Stage::kPrologue
        : is_forward[stages.size()] ? Stage::kForward
                                    : Stage::kBackward;
    stages.push_back(stage);
  }
  return stages;
}

bool are_equal_nodes(const Graph::Node& a, const Graph::Node& b) {
  // A pass may derive a primitive from a spec, and `equals` would take one for the other.
  const Primitive& first = *a.primitive;
  const Primitive& second = *b.primitive;
  return a.inputs == b.inputs && typeid(first) == typeid(second) && first.equals(second);
}

void simplify(Graph& graph) {
  std::vector<ValueId> original(graph.values.size());
  std::iota(original.begin(), original.end(), 0);
  DistinctNodes seen(graph.nodes.size());
  for (Graph::Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = original[input];
    if (changes_nothing(graph, node)) {
      original[node.outputs[0]] = node.inputs[0];
      continue;
    }
    const Graph::Node& first = seen.first_like(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) original[node.outputs[i]] = first.outputs[i];
  }
  for (ValueId& output : graph.outputs) output = original[output];
  prune(graph);
}

void prune(Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph, graph.outputs);
  std::vector<Graph::Value> values;
  values.reserve(graph.values.size());
  std::vector<ValueId> new_ids(graph.values.size(), -1);
  const auto keep = [&](auto& ids) {
    for (ValueId& id : ids) {
      if (new_ids[id] < 0) {
        new_ids[id] = static_cast<ValueId>(values.size());
        values.push_back(std::move(graph.values[id]));
      }
      id = new_ids[id];
    }
  };
  keep(graph.inputs);
  keep(graph.random_keys);
  int32_t kept = 0;
  for (int32_t position = 0; position < std::ssize(graph.nodes); ++position) {
    if (!needed[position]) continue;
    Graph::Node& node = graph.nodes[kept];
    if (kept != position) node = std::move(graph.nodes[position]);
    keep(node.inputs);
    keep(node.outputs);
    for (const ValueId output : node.outputs) values[output].index = kept;
    ++kept;
  }
  keep(graph.outputs);
  graph.nodes.resize(kept);
  graph.values = std::move(values);
}

ArrayList interpret(const Graph& graph, Arrays inputs) {
  std::vector<Array> arrays;
  std::vector<int> uses_left(graph.values.size());
  arrays.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values) {
    arrays.push_back(value.source == Source::kInput ? inputs[value.index] : value.constant);
  }
  for (const ValueId output : graph.outputs) ++uses_left[output];
  for (const Graph::Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses_left[input];
  }

  for (const Graph::Node& node : graph.nodes) {
    ArrayList operands;
    for (const ValueId input : node.inputs) {
      operands.push_back(--uses_left[input] == 0 ? std::move(arrays[input]) : arrays[input]);
    }
    const Device device = graph.values[node.outputs[0]].device;
    ArrayList results = apply_primitive(*node.primitive, operands, device);
    for (size_t i = 0; i < results.size(); ++i) arrays[node.outputs[i]] = std::move(results[i]);
  }
  ArrayList outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(arrays[output]);
  return outputs;
}

}  // namespace glueball::plan

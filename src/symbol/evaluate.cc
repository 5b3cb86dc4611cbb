// Running a graph, one operator after another.
#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/interrupts.h"
#include "glueball/autograd.h"
#include "ops/mixed_precision.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"
#include "symbol/node.h"
#include "symbol/recorder.h"

namespace glueball {
namespace {

bool has_unnamed_input(const Operation& operation) {
  if (operation.inputs().size() != 1 || operation.list_size()) return false;
  const Operator& op = operation.op();
  const bool is_layer = op.name[0] >= 'A' && op.name[0] <= 'Z';
  return op.traits.contains(Trait::kUnnamedInput) ? operation.has(Trait::kUnnamedInput) : !is_layer;
}

// Shows the observer a step's inputs, and has the tape show it their gradients.
void observe_inputs(const FlatGraph::Step& step, ArrayList& inputs,
                    const SymbolFunction::Observer& observer) {
  const std::string& name = step.node->name;
  const std::vector<std::string> input_names = watched_input_names(*step.node);
  ArrayList operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SymbolNode& source = *step.node->inputs[i].node;
    if (source.is_variable()) observer(source.name, inputs[i], false);
    observer(input_names[i], inputs[i], false);
    if (!step.operation->is_auxiliary(i)) operands.push_back(inputs[i]);
  }
  if (!modes().recording || std::none_of(operands.begin(), operands.end(), is_tracked)) return;
  const auto show_gradients = [observer, stem = name + "_backward_output"](Backward& backward) {
    const size_t count = backward.inputs().size();
    for (size_t i = 0; i < count; ++i) {
      observer(count == 1 ? stem : text("{}{}", stem, i), backward.gradient(i), true);
      if (backward.needs(i)) backward.set(i, backward.gradient(i));
    }
  };
  const ArrayList watched = with_gradient(operands, operands, Saves::kNothing, show_gradients);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (!step.operation->is_auxiliary(i)) inputs[i] = watched[next++];
  }
}

class Evaluation {
 public:
  explicit Evaluation(const FlatGraph& graph)
      : graph_(graph), values_(graph.value_count), is_held_(graph.value_count) {}

  ArrayList run(ArrayList variables, const SymbolFunction::Observer& observer) {
    variables_ = std::move(variables);
    for (size_t i = 0; i < variables_.size(); ++i) {
      values_[graph_.variables[i].value] = variables_[i];
    }
    for (size_t i = 0; i < graph_.steps.size(); ++i) {
      if ((i + 1) % kStepsBetweenInterruptChecks == 0) check_interrupts();
      run_step(graph_.steps[i], observer);
    }
    ArrayList outputs;
    for (const size_t value : graph_.outputs) {
      outputs.push_back(is_held_[value] ? cast(values_[value], DType::kFloat32) : values_[value]);
    }
    return outputs;
  }

 private:
  void run_step(const FlatGraph::Step& step, const SymbolFunction::Observer& observer) {
    const Operation& operation = *step.operation;
    ArrayList inputs;
    for (const size_t value : step.inputs) inputs.push_back(values_[value]);
    if (observer) observe_inputs(step, inputs, observer);
    const std::optional<Shape> shape = decided_shape(step);
    ArrayList outputs;
    try {
      outputs = shape              ? operation.create(*shape)
                : mode_ != nullptr ? call_with_casts(step, inputs)
                                   : operation.call(inputs);
    } catch (const Error& error) {
      fail_in_node(error, step.node->name);
    }
    for (int i = 0; i < operation.output_count(); ++i) {
      if (observer) observer(step.node->output_name(i), outputs[i], true);
      values_[step.first_output + i] = std::move(outputs[i]);
    }
    for (const size_t value : step.last_uses) values_[value] = Array();
  }

  // Unlike a single call, it leaves the results in 16 bits.
  ArrayList call_with_casts(const FlatGraph::Step& step, ArrayList& inputs) {
    const Operation& operation = *step.operation;
    const Operator& op = operation.op();
    std::vector<MixedPrecision::Operand> operands;
    operands.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      operands.push_back({&op.parameters[operation.inputs()[i].parameter], inputs[i].dtype(),
                          is_held_[step.inputs[i]]});
    }
    const CastRule rule = std::ranges::any_of(inputs, is_sparse)
                              ? CastRule::kAsGiven
                              : mode_->rule_for(op, operation.attributes());
    const bool are_held = mode_->choose_dtypes(op, rule, operands);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() != operands[i].dtype) inputs[i] = cast(inputs[i], operands[i].dtype);
    }
    if (!are_held) return operation.call(inputs);
    const WithoutMixedPrecision already_cast;
    ArrayList outputs = operation.call(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      is_held_[step.first_output + i] = outputs[i].dtype() == mode_->dtype();
    }
    return outputs;
  }

  // The shape that the users of a creation operator ask for, if it leaves that to them.
  std::optional<Shape> decided_shape(const FlatGraph::Step& step) {
    if (!step.operation->has_open_shape()) return std::nullopt;
    if (inferred_.empty()) {
      std::vector<PartialArray> known;
      for (const Array& variable : variables_)
        known.push_back({variable.shape(), variable.dtype()});
      inferred_ = infer_values(graph_, std::move(known), {});
    }
    const PartialArray& output = inferred_[step.first_output];
    if (output.has_full_shape()) return output.shape;
    // An operator that was given no shape at all has a default of its own.
    require(!step.operation->open_shape(), "nothing in the graph decides the shape of '{}', {}",
            step.node->name, output.shape.value_or(Shape()));
    return std::nullopt;
  }

  const FlatGraph& graph_;
  ArrayList variables_;
  std::vector<Array> values_;
  const MixedPrecision* mode_ = mixed_precision();
  std::vector<bool> is_held_;  // see `mixed_precision.h`
  std::vector<PartialArray> inferred_;
};

void find_last_uses(FlatGraph& graph) {
  std::vector<bool> is_needed_later(graph.value_count);
  for (const size_t value : graph.outputs) is_needed_later[value] = true;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const auto use = [&](size_t value) {
      if (!is_needed_later[value]) step->last_uses.push_back(value);
      is_needed_later[value] = true;
    };
    for (int i = 0; i < step->operation->output_count(); ++i) use(step->first_output + i);
    for (const size_t value : step->inputs) use(value);
  }
}

}  // namespace

std::vector<std::string> watched_input_names(const SymbolNode& node) {
  if (node.is_variable()) return {};
  if (has_unnamed_input(*node.operation)) return {node.name + "_input0"};
  std::vector<std::string> names;
  for (const Operation::Slot& slot : node.operation->inputs())
    names.push_back(node.name + "_" + slot.name);
  return names;
}

FlatGraph::FlatGraph(const Symbol& symbol) {
  std::unordered_map<const SymbolNode*, size_t> first_values;
  const auto value_of = [&](const Symbol::Output& output) {
    return first_values[output.node.get()] + output.index;
  };
  for (const NodePointer& node : sorted_nodes(symbol)) {
    first_values[node.get()] = value_count;
    if (node->is_variable()) {
      variables.push_back({node, value_count});
    } else {
      Values inputs;
      for (const auto& input : node->inputs) inputs.push_back(value_of(input));
      steps.push_back({node, node->operation, std::move(inputs), value_count, {}});
    }
    value_count += node->output_count();
  }
  for (const auto& output : symbol.outputs()) outputs.push_back(value_of(output));
  find_last_uses(*this);
}

SymbolFunction::SymbolFunction(const Symbol& symbol)
    : graph_(std::make_shared<FlatGraph>(symbol)),
      sources_(graph_->variables.size()),
      input_count_(sources_.size()) {
  std::iota(sources_.begin(), sources_.end(), 0);
}

SymbolFunction::SymbolFunction(const Symbol& symbol, const std::vector<std::string>& input_names)
    : graph_(std::make_shared<FlatGraph>(symbol)), input_count_(input_names.size()) {
  // Variables that share a name take its places in turn, and then share the last.
  std::unordered_map<std::string_view, std::vector<size_t>> places;
  for (size_t i = input_names.size(); i-- > 0;) places[input_names[i]].push_back(i);
  for (const auto& variable : graph_->variables) {
    std::vector<size_t>& left = places[variable.node->name];
    require(!left.empty(), "the graph needs the input '{}', which is not among those named",
            variable.node->name);
    sources_.push_back(left.back());
    if (left.size() > 1) left.pop_back();
  }
}

ArrayList SymbolFunction::operator()(Arrays inputs, const Observer& observer) const {
  require(inputs.size() == input_count_, "the graph takes {} inputs, but got {}", input_count_,
          inputs.size());
  ArrayList variables;
  for (size_t i = 0; i < sources_.size(); ++i) {
    require(static_cast<bool>(inputs[sources_[i]]), "the input '{}' is missing",
            graph_->variables[i].node->name);
    variables.push_back(inputs[sources_[i]]);
  }
  const DeviceScope beside_inputs(variables.empty() ? default_device() : variables[0].device());
  CallRecorder* recorder = CallRecorder::current();
  if (recorder == nullptr) return Evaluation(*graph_).run(std::move(variables), observer);
  const ModeScope unheard(&Modes::tracing_calls, false);
  ArrayList results = Evaluation(*graph_).run(variables, observer);
  recorder->note_graph(*graph_, variables, results);
  return results;
}

}  // namespace glueball

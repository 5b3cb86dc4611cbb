// The operators that run subgraphs. Tuples called `*_locs` relate a node's inputs to the variables
// of its subgraphs. `_foreach` is unrolled into its graph's plan. The other two read values, so
// their graph runs eagerly, and each subgraph runs from plans of its own.
#include <algorithm>

#include "core/check.h"
#include "core/interrupts.h"
#include "glueball/autograd.h"
#include "glueball/compiled_function.h"
#include "primitives/copies.h"
#include "symbol/node.h"

namespace glueball {
namespace {

constexpr int64_t kUnknown = PartialArray::kUnknown;
constexpr InferenceOptions kShapesOnly = {.dtypes = false};
constexpr InferenceOptions kDTypesOnly = {.shapes = false};

class Settings {
 public:
  explicit Settings(const TextAttributes& attributes) : attributes_(attributes) {}

  int64_t count(const char* key) const {
    const int64_t value = std::get<int64_t>(parse(key, ArgumentType::kInt));
    require(value >= 0, "{} cannot be negative, but is {}", key, value);
    return value;
  }
  Ints positions(const char* key, size_t limit) const {
    Ints values = std::get<Ints>(parse(key, ArgumentType::kInts));
    const auto is_valid = [&](int64_t value) { return static_cast<size_t>(value) < limit; };
    require(std::all_of(values.begin(), values.end(), is_valid), "{} must be below {}, but is {}",
            key, limit, values);
    return values;
  }

 private:
  Argument parse(const char* key, ArgumentType type) const {
    const auto found = attributes_.find(key);
    require(found != attributes_.end(), "the attribute '{}' is missing", key);
    return Parameter{.name = key, .type = type}.parse(found->second);
  }

  const TextAttributes& attributes_;
};

void merge(PartialArray& into, const PartialArray& news) {
  if (news.shape) into.refine(*news.shape);
  if (!into.dtype) into.dtype = news.dtype;
}

PartialArray stacked(PartialArray step, int64_t length) {
  if (step.shape) step.shape->insert(step.shape->begin(), length);
  return step;
}

bool is_true(const Array& condition) {
  require(condition.size() == 1, "a condition must have one element, but is {}", condition);
  return condition.item().real() != 0;
}

// A subgraph, with the input of the node that each of its variables takes.
class Subgraph {
 public:
  Subgraph(const Symbol& symbol, Ints sources)
      : graph_(symbol),
        function_(std::make_shared<CompiledFunction>(
            [function = SymbolFunction(symbol)](Arrays inputs) { return function(inputs); },
            CompiledFunction::Sizes::kOpen)),
        is_auxiliary_(symbol.auxiliary_flags()),
        sources_(std::move(sources)) {
    require(sources_.size() == graph_.variables.size(), "a subgraph has {} inputs, but is given {}",
            graph_.variables.size(), sources_.size());
  }

  size_t output_count() const { return graph_.outputs.size(); }
  const Ints& sources() const { return sources_; }
  void mark_auxiliary(std::vector<Parameter>& inputs) const {
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (is_auxiliary_[i]) inputs[sources_[i]].is_auxiliary = true;
    }
  }

  ArrayList operator()(Arrays inputs) const {
    ArrayList variables;
    for (const int64_t source : sources_) variables.push_back(inputs[source]);
    return (*function_)(variables);
  }

  // Refines `inputs`, and returns what is known of the outputs.
  std::vector<PartialArray> infer(std::span<PartialArray> inputs,
                                  const InferenceOptions& options) const {
    std::vector<PartialArray> variables;
    for (const int64_t source : sources_) variables.push_back(inputs[source]);
    const std::vector<PartialArray> values = infer_values(graph_, std::move(variables), options);
    for (size_t i = 0; i < sources_.size(); ++i) {
      merge(inputs[sources_[i]], values[graph_.variables[i].value]);
    }
    std::vector<PartialArray> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const size_t value : graph_.outputs) outputs.push_back(values[value]);
    return outputs;
  }

 private:
  FlatGraph graph_;
  std::shared_ptr<const CompiledFunction> function_;
  std::vector<bool> is_auxiliary_;
  Ints sources_;
};

// What the two loops share: a body whose first outputs are stacked, and whose others are the next
// values of some of the inputs.
class LoopBody {
 public:
  LoopBody(Subgraph body, Ints carried) : body_(std::move(body)), carried_(std::move(carried)) {
    require(carried_.size() <= body_.output_count(), "a loop has {} states but only {} outputs",
            carried_.size(), body_.output_count());
  }

  const Subgraph& graph() const { return body_; }
  size_t stacked_count() const { return body_.output_count() - carried_.size(); }

  void step(ArrayList& inputs, std::vector<ArrayList>& history) const {
    check_interrupts();
    ArrayList outputs = body_(inputs);
    for (size_t i = 0; i < history.size(); ++i) history[i].push_back(std::move(outputs[i]));
    for (size_t i = 0; i < carried_.size(); ++i) {
      inputs[carried_[i]] = std::move(outputs[history.size() + i]);
    }
  }

  // The node's outputs. Steps that did not run give zeros.
  ArrayList finish(Arrays inputs, const std::vector<ArrayList>& history, int64_t length) const {
    ArrayList outputs;
    for (size_t i = 0; i < history.size(); ++i) {
      const Array steps = history[i].empty() ? no_steps(inputs, i) : stack(history[i], 0);
      Ints after(steps.rank(), 0);
      after[0] = length - steps.extent(0);
      outputs.push_back(after[0] == 0 ? steps : pad(steps, Ints(steps.rank(), 0), after, 0));
    }
    for (const int64_t input : carried_) outputs.push_back(inputs[input]);
    return outputs;
  }

  void infer(std::span<PartialArray> inputs, std::span<PartialArray> outputs, int64_t length,
             const InferenceOptions& options) const {
    const size_t first_state = stacked_count();
    for (size_t i = 0; i < carried_.size(); ++i)
      merge(inputs[carried_[i]], outputs[first_state + i]);
    const std::vector<PartialArray> results = body_.infer(inputs, options);
    for (size_t i = 0; i < first_state; ++i) merge(outputs[i], stacked(results[i], length));
    for (size_t i = 0; i < carried_.size(); ++i) {
      merge(inputs[carried_[i]], results[first_state + i]);
      merge(outputs[first_state + i], inputs[carried_[i]]);
    }
  }

 private:
  Array no_steps(Arrays inputs, size_t output) const {
    std::vector<PartialArray> known;
    for (const Array& input : inputs) known.push_back({input.shape(), input.dtype()});
    const PartialArray result = stacked(body_.infer(known, {})[output], 0);
    require(result.has_full_shape(), "the loop never ran, so its outputs have no known shape");
    return full(*result.shape, 0, result.dtype.value_or(DType::kFloat32), inputs[0].device());
  }

  Subgraph body_;
  Ints carried_;
};

// Its inputs are the sequences, the states, and then whatever else the body uses.
class ForEach {
 public:
  static constexpr size_t kSubgraphs = 1;

  ForEach(const Settings& settings, const std::vector<Symbol>& graphs, size_t input_count)
      : sequence_count_(settings.positions("in_data_locs", input_count).size()),
        body_(read_body(settings, graphs[0], input_count)) {
    require(sequence_count_ > 0, "there must be an array to loop over");
  }

  std::vector<const Subgraph*> subgraphs() const { return {&body_.graph()}; }

  ArrayList run(ArrayList inputs) const {
    const int64_t length = inputs[0].rank() > 0 ? inputs[0].extent(0) : 0;
    std::vector<ArrayList> rows;
    for (size_t i = 0; i < sequence_count_; ++i) {
      Array& sequence = inputs[i];
      require(sequence.rank() > 0 && sequence.extent(0) == length,
              "each array to loop over must have {} rows, but one is {}", length, sequence);
      rows.push_back(length > 0 ? split(sequence, 0, Ints(length, 1)) : ArrayList());
      sequence = full(row_shape(sequence.shape()), 0, sequence.dtype(), sequence.device());
    }
    std::vector<ArrayList> history(body_.stacked_count());
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < rows.size(); ++i)
        inputs[i] = reshape(rows[i][step], inputs[i].shape());
      body_.step(inputs, history);
    }
    return body_.finish(inputs, history, length);
  }

  void infer(Inference& inference, const InferenceOptions& options) const {
    std::vector<PartialArray> inputs(inference.inputs.begin(), inference.inputs.end());
    int64_t length = kUnknown;
    for (size_t i = 0; i < sequence_count_; ++i) {
      if (!inputs[i].shape) continue;
      require(!inputs[i].shape->empty(), "a scalar cannot be looped over");
      length = std::max(length, inputs[i].shape->front());
      inputs[i].shape = row_shape(*inputs[i].shape);
    }
    body_.infer(inputs, inference.outputs, length, options);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < sequence_count_ && !modes().numpy_shapes && inputs[i].shape == Shape{1}) {
        inputs[i].shape.reset();  // it may come from a vector or a column
      }
      merge(inference.inputs[i], i < sequence_count_ ? stacked(inputs[i], length) : inputs[i]);
    }
  }

 private:
  static Shape row_shape(const Shape& shape) {
    if (shape.size() == 1 && !modes().numpy_shapes) return {1};
    return {shape.begin() + 1, shape.end()};
  }

  static LoopBody read_body(const Settings& settings, const Symbol& graph, size_t input_count) {
    Ints sources(input_count, -1);
    Ints carried;
    int64_t input = 0;
    for (const char* key : {"in_data_locs", "in_state_locs", "remain_locs"}) {
      for (const int64_t variable : settings.positions(key, input_count)) {
        require(sources[variable] < 0, "input {} of the body is given twice", variable);
        if (std::string_view(key) == "in_state_locs") carried.push_back(input);
        sources[variable] = input++;
      }
    }
    require(input == static_cast<int64_t>(input_count), "only {} of {} inputs reach the body",
            input, input_count);
    return {Subgraph(graph, sources), carried};
  }

  size_t sequence_count_;
  LoopBody body_;
};

class WhileLoop {
 public:
  static constexpr size_t kSubgraphs = 2;

  WhileLoop(const Settings& settings, const std::vector<Symbol>& graphs, size_t input_count)
      : condition_(graphs[0], settings.positions("cond_input_locs", input_count)),
        body_(read_body(settings, graphs[1], input_count)),
        max_iterations_(settings.count("max_iterations")) {
    require(condition_.output_count() == 1, "the condition must have one output");
  }

  std::vector<const Subgraph*> subgraphs() const { return {&condition_, &body_.graph()}; }

  ArrayList run(ArrayList inputs) const {
    std::vector<ArrayList> history(body_.stacked_count());
    for (int64_t step = 0; step < max_iterations_ && is_true(condition_(inputs)[0]); ++step) {
      body_.step(inputs, history);
    }
    return body_.finish(inputs, history, max_iterations_);
  }

  void infer(Inference& inference, const InferenceOptions& options) const {
    condition_.infer(inference.inputs, options);
    body_.infer(inference.inputs, inference.outputs, max_iterations_, options);
  }

 private:
  static LoopBody read_body(const Settings& settings, const Symbol& graph, size_t input_count) {
    const Ints sources = settings.positions("func_input_locs", input_count);
    Ints carried = settings.positions("func_var_locs", sources.size());
    for (int64_t& position : carried) position = sources[position];
    return {Subgraph(graph, sources), carried};
  }

  Subgraph condition_;
  LoopBody body_;
  int64_t max_iterations_;
};

class Conditional {
 public:
  static constexpr size_t kSubgraphs = 3;

  Conditional(const Settings& settings, const std::vector<Symbol>& graphs, size_t input_count)
      : condition_(graphs[0], settings.positions("cond_input_locs", input_count)),
        then_(graphs[1], settings.positions("then_input_locs", input_count)),
        else_(graphs[2], settings.positions("else_input_locs", input_count)) {
    require(condition_.output_count() == 1, "the condition must have one output");
    require(then_.output_count() == else_.output_count(), "the branches have {} and {} outputs",
            then_.output_count(), else_.output_count());
  }

  std::vector<const Subgraph*> subgraphs() const { return {&condition_, &then_, &else_}; }

  ArrayList run(const ArrayList& inputs) const {
    return is_true(condition_(inputs)[0]) ? then_(inputs) : else_(inputs);
  }

  void infer(Inference& inference, const InferenceOptions& options) const {
    condition_.infer(inference.inputs, options);
    const std::vector<PartialArray> first = then_.infer(inference.inputs, options);
    const std::vector<PartialArray> second = else_.infer(inference.inputs, options);
    for (size_t i = 0; i < first.size(); ++i) {
      // Where the branches differ, the shape depends on the data.
      merge(inference.outputs[i],
            {first[i].shape == second[i].shape ? first[i].shape : std::nullopt, first[i].dtype});
    }
  }

 private:
  Subgraph condition_;
  Subgraph then_;
  Subgraph else_;
};

template <class Flow>
OperatorFactory factory_of(std::string_view name) {
  return [name = std::string(name)](const TextAttributes& attributes,
                                    const std::vector<Symbol>& graphs) {
    require(graphs.size() == Flow::kSubgraphs, "{} needs {} subgraphs, but has {}", name,
            Flow::kSubgraphs, graphs.size());
    const Settings settings(attributes);
    // `num_args` counts the subgraphs too.
    const auto input_count = static_cast<size_t>(settings.count("num_args")) - graphs.size();
    constexpr size_t kMostInputs = 1 << 20;
    require(input_count <= kMostInputs, "{} cannot have num_args={}", name,
            settings.count("num_args"));
    const auto flow = std::make_shared<const Flow>(settings, graphs, input_count);

    auto op = std::make_shared<Operator>();
    op->name = name;
    for (size_t i = 0; i < input_count; ++i) {
      op->parameters.push_back({.name = text("arg{}", i), .type = ArgumentType::kArray});
    }
    for (const Subgraph* graph : flow->subgraphs()) graph->mark_auxiliary(op->parameters);
    op->count_outputs = [count = graphs.back().size()](const Attributes&) { return count; };
    op->numpy_semantics = true;  // the subgraphs' operators have already chosen their shapes
    op->infer_shapes = [flow](Inference& inference) { flow->infer(inference, kShapesOnly); };
    op->infer_dtypes = [flow](Inference& inference) { flow->infer(inference, kDTypesOnly); };
    op->body = [flow](Arguments arguments) {
      ArrayList inputs;
      for (const Argument* argument : arguments) inputs.push_back(std::get<Array>(*argument));
      return flow->run(std::move(inputs));
    };
    return op;
  };
}

[[maybe_unused]] const bool kAreDefined = [] {
  define_operator_factory("_foreach", factory_of<ForEach>("_foreach"));
  define_operator_factory("_while_loop", factory_of<WhileLoop>("_while_loop"));
  define_operator_factory("_cond", factory_of<Conditional>("_cond"));
  return true;
}();

}  // namespace
}  // namespace glueball

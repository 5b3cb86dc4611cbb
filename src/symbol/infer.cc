// Shape and dtype inference. Operators' rules pass partial knowledge in both directions, until a
// node's inputs are complete and its body, run on abstract arrays, has the last word. A node is
// visited again only when a value beside it changes, so the work is linear in the graph.
#include <algorithm>
#include <deque>

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/mixed_precision.h"
#include "symbol/node.h"
#include "trace/trace.h"

namespace glueball {
namespace {

constexpr int64_t kUnknown = PartialArray::kUnknown;
using PartialArrays = SmallVector<PartialArray, 6>;

Argument parse_annotation(const SymbolNode& variable, const char* key, ArgumentType type) {
  const auto found = variable.attributes.find(key);
  if (found == variable.attributes.end()) return {};
  try {
    return Parameter{.name = key, .type = type, .accepts_none = true}.parse(found->second);
  } catch (const Error& error) {
    fail(error.kind(), "variable '{}': {}", variable.name, error.what());
  }
}

void add_declarations(const SymbolNode& variable, PartialArray& known) {
  if (!known.shape) {
    const Argument shape = parse_annotation(variable, "__shape__", ArgumentType::kInts);
    if (const auto* extents = std::get_if<Ints>(&shape)) known.shape = partial_shape(*extents);
  }
  if (!known.dtype) {
    const Argument dtype = parse_annotation(variable, "__dtype__", ArgumentType::kInt);
    const auto* code = std::get_if<int64_t>(&dtype);
    if (code != nullptr && *code >= 0 && *code < kDTypeCount) known.dtype = DType(*code);
  }
}

// The rule of operators that have none. It only fills gaps: the body judges what may be mixed.
void share_dtype(const Operation& operation, Inference& inference) {
  std::optional<DType> declared;
  if (operation.op().find_parameter("dtype") >= 0) {
    const Argument& setting = inference.attributes["dtype"];
    if (const auto* dtype = std::get_if<DType>(&setting)) declared = *dtype;
    if (const auto* name = std::get_if<std::string>(&setting)) declared = dtype_named(*name);
  }
  std::optional<DType> shared;
  for (const PartialArray& input : inference.inputs) shared = shared ? shared : input.dtype;
  for (PartialArray& output : inference.outputs) {
    if (!declared && !shared) shared = output.dtype;
    if (!output.dtype) output.dtype = declared ? declared : shared;
  }
  for (PartialArray& input : inference.inputs) input.dtype = input.dtype ? input.dtype : shared;
}

// Gives the inputs the dtypes that the results follow from under mixed precision.
void follow_casts(const MixedPrecision& mode, const Operation& operation,
                  std::span<PartialArray> inputs) {
  const Operator& op = operation.op();
  std::vector<MixedPrecision::Operand> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].dtype) continue;
    operands.push_back({&op.parameters[operation.inputs()[i].parameter], *inputs[i].dtype});
  }
  const CastRule rule = mode.rule_for(op, operation.attributes());
  mode.choose_dtypes(op, rule == CastRule::kNarrow ? CastRule::kFloat32 : rule, operands);
  auto operand = operands.begin();
  for (PartialArray& input : inputs) {
    if (input.dtype) input.dtype = (operand++)->dtype;
  }
}

bool are_complete(std::span<const PartialArray> arrays) {
  return std::all_of(arrays.begin(), arrays.end(), std::mem_fn(&PartialArray::has_full_shape));
}

// The rule of control flow runs the bodies in its subgraphs once each, where its own body would
// unroll a loop of any length. Returns whether there is no more to learn.
bool infer_from_subgraphs(const Operation& operation, Inference& inference) {
  const bool is_final = are_complete(inference.inputs);
  for (PartialArray& output : inference.outputs) {
    if (is_final) output.dtype.reset();  // it was a guess
  }
  operation.op().infer_shapes(inference);
  return is_final;
}

class Solver {
 public:
  Solver(const FlatGraph& graph, std::vector<PartialArray> variables,
         const InferenceOptions& options)
      : graph_(graph),
        options_(options),
        values_(graph.value_count),
        neighbours_(graph.value_count),
        is_queued_(graph.steps.size()),
        is_settled_(graph.steps.size()) {
    for (size_t i = 0; i < variables.size(); ++i) {
      add_declarations(*graph.variables[i].node, variables[i]);
      values_[graph.variables[i].value] = std::move(variables[i]);
    }
    for (size_t step = 0; step < graph.steps.size(); ++step) {
      for (const size_t value : values_around(step)) neighbours_[value].push_back(step);
    }
  }

  std::vector<PartialArray> solve() && {
    solve_dtypes();
    if (options_.shapes) solve_shapes();
    return std::move(values_);
  }

 private:
  enum class Pass { kDTypes, kShapes, kProbes };

  void solve_dtypes() {
    visit_all(Pass::kDTypes);
    if (!options_.default_dtype) return;
    for (const auto& variable : graph_.variables) {
      if (values_[variable.value].dtype) continue;
      values_[variable.value].dtype = options_.default_dtype;
      enqueue_neighbours(variable.value);
      drain(Pass::kDTypes);
    }
  }

  void solve_shapes() {
    const ModeScope paused(&Modes::recording, false);
    const ModeScope predicting(&Modes::training, false);
    visit_all(Pass::kShapes);
    visit_all(Pass::kProbes);
  }

  FlatGraph::Values values_around(size_t index) const {
    const FlatGraph::Step& step = graph_.steps[index];
    FlatGraph::Values values = step.inputs;
    for (int i = 0; i < step.operation->output_count(); ++i)
      values.push_back(step.first_output + i);
    return values;
  }

  void enqueue(size_t step) {
    if (is_queued_[step] || is_settled_[step]) return;
    is_queued_[step] = true;
    queue_.push_back(step);
  }
  void enqueue_neighbours(size_t value) {
    for (const size_t step : neighbours_[value]) enqueue(step);
  }
  void visit_all(Pass pass) {
    for (size_t step = 0; step < graph_.steps.size(); ++step) enqueue(step);
    drain(pass);
  }
  void drain(Pass pass) {
    while (!queue_.empty()) {
      const size_t step = queue_.front();
      queue_.pop_front();
      is_queued_[step] = false;
      try {
        visit(step, pass);
      } catch (const Error& error) {
        if (pass != Pass::kDTypes || options_.dtypes) {
          fail_in_node(error, graph_.steps[step].node->name);
        }
      }
    }
  }

  void visit(size_t step, Pass pass) {
    const Operation& operation = *graph_.steps[step].operation;
    const FlatGraph::Values around = values_around(step);
    PartialArrays known;
    for (const size_t value : around) known.push_back(values_[value]);
    const std::span all(known.data(), known.size());
    const size_t input_count = operation.inputs().size();
    Inference inference{operation.attributes(), all.first(input_count), all.subspan(input_count)};

    if (const MixedPrecision* mode = mixed_precision(); mode != nullptr && pass == Pass::kDTypes) {
      follow_casts(*mode, operation, inference.inputs);
    }
    if (pass != Pass::kDTypes) {
      is_settled_[step] = graph_.steps[step].node->subgraphs.empty()
                              ? infer_shapes(operation, inference, pass == Pass::kProbes)
                              : infer_from_subgraphs(operation, inference);
    } else if (operation.op().infer_dtypes) {
      operation.op().infer_dtypes(inference);
    } else {
      share_dtype(operation, inference);
    }
    for (size_t i = 0; i < around.size(); ++i) {
      if (learn(values_[around[i]], known[i], i >= input_count && is_settled_[step])) {
        enqueue_neighbours(around[i]);
      }
    }
  }

  // Merges, since one value may be several inputs of a node. Returns whether anything was new.
  static bool learn(PartialArray& value, const PartialArray& news, bool is_from_body) {
    const PartialArray before = value;
    if (news.shape && news.shape != value.shape) value.refine(*news.shape);
    if (news.dtype && (!value.dtype || is_from_body)) value.dtype = news.dtype;
    return value.shape != before.shape || value.dtype != before.dtype;
  }

  // Returns whether there is no more to learn from this node.
  bool infer_shapes(const Operation& operation, Inference& inference, bool may_probe) const {
    if (operation.has_open_shape()) {
      if (const auto shape = operation.open_shape()) inference.outputs[0].refine(*shape);
      // With no shape given and none asked for, the operator's own default holds.
      if (!may_probe || inference.outputs[0].shape) return false;
    }
    const auto inputs = inference.inputs;
    if (!are_complete(inputs) && operation.op().infer_shapes)
      operation.op().infer_shapes(inference);
    if (!are_complete(inputs)) {
      if (may_probe) probe(operation, inference);
      return false;
    }
    const ArrayList results = run_body(operation, inputs, kUnknown);
    for (size_t i = 0; i < results.size(); ++i) {
      inference.outputs[i].refine(results[i].shape());
      inference.outputs[i].dtype = results[i].dtype();
    }
    // A body that reads values gives no results, but its rule may still know their shapes.
    if (results.empty() && operation.op().infer_shapes) operation.op().infer_shapes(inference);
    return true;
  }

  // Runs the body with every unknown extent very small, and again with it large. What comes out the
  // same does not depend on them.
  void probe(const Operation& operation, Inference& inference) const {
    constexpr int64_t kLargeAndDivisible = 840;
    const auto inputs = inference.inputs;
    if (!std::all_of(inputs.begin(), inputs.end(), [](const auto& x) { return !!x.shape; })) return;
    ArrayList small;
    ArrayList large;
    try {
      small = run_body(operation, inputs, 1);
      large = run_body(operation, inputs, kLargeAndDivisible);
    } catch (const Error&) {
      return;
    }
    for (size_t i = 0; i < std::min(small.size(), large.size()); ++i) {
      if (small[i].rank() != large[i].rank()) continue;
      Shape shape = small[i].shape();
      for (int axis = 0; axis < small[i].rank(); ++axis) {
        if (shape[axis] != large[i].extent(axis)) shape[axis] = kUnknown;
      }
      inference.outputs[i].refine(shape);
    }
  }

  // Gives nothing if the outputs depend on values. Where only shapes are asked for, dtypes must not
  // stand in the way, so others are tried.
  ArrayList run_body(const Operation& operation, std::span<const PartialArray> inputs,
                     int64_t for_unknown) const {
    try {
      return run_abstractly(operation, inputs, for_unknown, std::nullopt);
    } catch (const Error&) {
      if (options_.dtypes) throw;
      for (const DType dtype : {DType::kFloat32, DType::kInt32, DType::kBool, DType::kInt8}) {
        try {
          return run_abstractly(operation, inputs, for_unknown, dtype);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is shown
        }
      }
      throw;
    }
  }

  static ArrayList run_abstractly(const Operation& operation, std::span<const PartialArray> inputs,
                                  int64_t for_unknown, std::optional<DType> forced_dtype) {
    Tracer tracer;
    ArrayList arrays;
    for (const PartialArray& input : inputs) {
      Shape shape = *input.shape;
      std::replace(shape.begin(), shape.end(), kUnknown, for_unknown);
      const DType dtype = forced_dtype.value_or(input.dtype.value_or(DType::kFloat32));
      arrays.push_back(tracer.add_input(Layout::row_major(shape, dtype), default_device()));
    }
    try {
      return operation.call(arrays);
    } catch (const NeedsValues&) {
      return {};
    }
  }

  const FlatGraph& graph_;
  InferenceOptions options_;
  std::vector<PartialArray> values_;
  std::vector<SmallVector<size_t, 2>> neighbours_;  // the steps that make or use each value
  std::deque<size_t> queue_;
  std::vector<bool> is_queued_;
  std::vector<bool> is_settled_;
};

}  // namespace

std::optional<Shape> partial_shape(Shape shape) {
  for (int64_t& extent : shape) {
    require(extent >= kUnknown, "a shape cannot have the extent {}", extent);
    if (extent == 0 && !modes().numpy_shapes) extent = kUnknown;
  }
  if (shape.empty() && !modes().numpy_shapes) return std::nullopt;
  return shape;
}

std::vector<PartialArray> infer_values(const FlatGraph& graph, std::vector<PartialArray> variables,
                                       const InferenceOptions& options) {
  require(variables.size() == graph.variables.size(), "the graph has {} inputs, but got {}",
          graph.variables.size(), variables.size());
  return Solver(graph, std::move(variables), options).solve();
}

InferredArrays infer(const Symbol& symbol, std::vector<PartialArray> inputs,
                     const InferenceOptions& options) {
  const FlatGraph graph(symbol);
  const std::vector<PartialArray> values = infer_values(graph, std::move(inputs), options);
  InferredArrays inferred;
  for (const auto& variable : graph.variables) inferred.inputs.push_back(values[variable.value]);
  for (const size_t value : graph.outputs) inferred.outputs.push_back(values[value]);
  return inferred;
}

}  // namespace glueball

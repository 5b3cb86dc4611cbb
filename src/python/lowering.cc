// One node of a symbol as plain Python data: its settings, and the primitives that it lowers to.
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/mixed_precision.h"
#include "plan/program.h"
#include "plan/sizes/carry.h"
#include "primitives/copies.h"
#include "primitives/random_state.h"
#include "python/attributes.h"
#include "python/module.h"
#include "python/sizes.h"
#include "symbol/node.h"

namespace glueball::python {
namespace {

nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

// Structs become dicts, and lists become tuples.
nb::object wrap_setting(const plan::Setting& setting) {
  if (const auto* nest = std::get_if<plan::Setting::Struct>(&setting.value)) {
    nb::dict fields;
    for (size_t i = 0; i < nest->names.size(); ++i) {
      fields[to_str(nest->names[i])] = wrap_setting(nest->fields[i]);
    }
    return fields;
  }
  if (const auto* list = std::get_if<plan::Setting::List>(&setting.value)) {
    nb::list items;
    for (const plan::Setting& item : *list) items.append(wrap_setting(item));
    return nb::tuple(items);
  }
  if (const auto* flag = std::get_if<bool>(&setting.value)) return nb::bool_(*flag);
  if (const auto* number = std::get_if<Scalar>(&setting.value)) return nb::cast(*number);
  if (const auto* size = std::get_if<Size>(&setting.value)) return wrap_size(*size);
  if (const auto* word = std::get_if<std::string>(&setting.value)) return to_str(*word);
  return copy_to_numpy(std::get<Array>(setting.value));
}

nb::list wrap_shapes(const std::vector<Sizes>& shapes) {
  nb::list items;
  for (const Sizes& shape : shapes) items.append(wrap_sizes(shape));
  return items;
}

// Its fields in order. A step is (kind, settings, operands, [(shape, dtype) of each result]).
nb::tuple wrap_graph(const plan::SizedGraph& graph) {
  nb::list steps;
  for (const plan::SizedStep& step : graph.steps) {
    nb::list results;
    for (const auto& [shape, dtype] : step.results) {
      results.append(nb::make_tuple(wrap_sizes(shape), dtype));
    }
    steps.append(
        nb::make_tuple(to_str(step.kind), wrap_setting(step.settings), step.operands, results));
  }
  nb::object output_shapes = nb::none();
  if (graph.output_shapes) output_shapes = wrap_shapes(*graph.output_shapes);
  nb::object obstacle = nb::none();
  if (graph.obstacle) {
    obstacle = nb::make_tuple(to_str(graph.obstacle->what), wrap_size(graph.obstacle->cause));
  }
  return nb::make_tuple(wrap_shapes(graph.input_shapes), output_shapes, obstacle, steps,
                        graph.outputs);
}

const Operation& operation_of(const Symbol& node) {
  require(node.size() > 0 && !node.outputs()[0].node->is_variable(), "expected an operator's node");
  return *node.outputs()[0].node->operation;
}

// After the inputs' shapes comes that of its first output, which a
// creation operator may have left to its users.
Graph trace(const Operation& operation, const std::vector<Shape>& shapes,
            const std::vector<DType>& dtypes) {
  Tracer tracer;
  ArrayList arrays;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    arrays.push_back(tracer.add_input(Layout::row_major(shapes[i], dtypes[i]), {}));
  }
  for (const Array& result :
       operation.has_open_shape() ? operation.create(shapes.back()) : operation.call(arrays)) {
    const ValueId value = tracer.value_of(result);
    tracer.graph().outputs.push_back(value);
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (const ValueId value = tracer.value_of(arrays[i]); value != tracer.graph().inputs[i]) {
      fail(ErrorKind::kNotImplemented, "it writes to its input '{}'", operation.inputs()[i].name);
    }
  }
  Graph graph = std::move(tracer.graph());
  plan::prune(graph);
  return graph;
}

bool is_to_decompose(const Graph::Node& node, const nb::set& kept) {
  const Primitive& primitive = *node.primitive;
  return primitive.has_decomposition() && !kept.contains(to_str(primitive.name()));
}

// Unlike a plan's rewriter, it merges nothing: steps may be equal at only some sizes.
Graph decomposed_once(const Graph& graph, const nb::set& kept) {
  Tracer tracer;
  std::vector<Array> arrays;
  arrays.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values) arrays.push_back(value.constant);
  for (const ValueId id : graph.inputs) arrays[id] = tracer.add_input(graph.values[id].layout, {});
  for (const ValueId id : graph.random_keys) arrays[id] = tracer.add_random_key({});
  for (const Graph::Node& node : graph.nodes) {
    ArrayList inputs;
    for (const ValueId id : node.inputs) inputs.push_back(arrays[id]);
    const ArrayList results = is_to_decompose(node, kept)
                                  ? node.primitive->decompose(inputs)
                                  : apply_primitive(*node.primitive, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Layout& promised = graph.values[node.outputs[i]].layout;
      arrays[node.outputs[i]] =
          results[i].layout() == promised ? results[i] : copy_as(results[i], promised);
    }
  }
  for (const ValueId id : graph.outputs) {
    const ValueId value = tracer.value_of(arrays[id]);
    tracer.graph().outputs.push_back(value);
  }
  plan::prune(tracer.graph());
  return std::move(tracer.graph());
}

// Only the kinds of primitive in `kept`, and those that have no decomposition.
Graph decomposed(Graph graph, const nb::set& kept) {
  const auto remains = [&](const Graph::Node& node) { return is_to_decompose(node, kept); };
  while (std::any_of(graph.nodes.begin(), graph.nodes.end(), remains)) {
    graph = decomposed_once(graph, kept);
  }
  return graph;
}

Ints integer_settings(const Operation& operation) {
  Ints integers;
  for (const Parameter& parameter : operation.op().parameters) {
    const Argument& setting = operation.attributes()[parameter.name];
    if (const auto* one = std::get_if<int64_t>(&setting)) integers.push_back(*one);
    if (const auto* all = std::get_if<Ints>(&setting)) integers.append(all->begin(), all->end());
    if (const auto* some = std::get_if<OptionalInts>(&setting)) {
      for (const std::optional<int64_t>& each : *some) integers.push_back(each.value_or(0));
    }
  }
  return integers;
}

// For inference. `inputs` holds a (shape, dtype) for each, and `points` are as `plan::SizedCall`
// has them.
nb::tuple lower_operator(const Symbol& node, const nb::list& inputs, nb::handle created_shape,
                         const nb::list& points, const nb::set& kept_kinds) {
  const Operation& operation = operation_of(node);
  require(inputs.size() == operation.inputs().size(), "expected {} inputs, got {}",
          operation.inputs().size(), inputs.size());
  std::vector<DType> dtypes;
  plan::SizedCall call;
  call.trace = [&](const std::vector<Shape>& shapes) {
    return decomposed(trace(operation, shapes, dtypes), kept_kinds);
  };
  for (const nb::handle input : inputs) {
    call.shapes.push_back(to_sizes(input[0]));
    dtypes.push_back(to_dtype(input[1]));
  }
  call.shapes.push_back(to_sizes(created_shape));
  for (const nb::handle point : points) call.points.push_back(to_ints(point));
  call.limits = integer_settings(operation);

  const ModeScope paused(&Modes::recording, false);
  const ModeScope inferring(&Modes::training, false);
  const DeviceScope on_host({});
  const WithoutMixedPrecision as_written;
  const KeyedSampling keyed;  // no other runtime has the twisters
  try {
    return wrap_graph(plan::carry_sizes(call));
  } catch (const NeedsValues&) {
    fail(ErrorKind::kNotImplemented, "what it does depends on the values of arrays");
  }
}

nb::dict operator_settings(const Symbol& node) {
  const Operation& operation = operation_of(node);
  nb::dict settings;
  for (const Parameter& parameter : operation.op().parameters) {
    if (parameter.is_input()) continue;
    settings[parameter.name.c_str()] = to_python(operation.attributes()[parameter.name]);
  }
  return settings;
}

}  // namespace

void bind_lowering(nb::module_& module) {
  module.def("lower_operator", lower_operator);
  module.def("operator_settings", operator_settings);
}

}  // namespace glueball::python

// One node of a symbol as plain Python data: its settings, and the primitives that it lowers to.
//
// A step is (kind, settings, operands, [(shape, dtype) of each result]). Values are numbered: first
// the node's inputs, and then the results of each step. Strides are left out, and with them the
// copies that only change strides. A constant is a step for each use, so that two lowerings of a
// node have the same steps even if numbers happen to be equal in only one.
#include "core/check.h"
#include "core/specs/detection.h"
#include "core/specs/indexing.h"
#include "core/specs/layers.h"
#include "core/specs/products.h"
#include "core/specs/reduce.h"
#include "glueball/autograd.h"
#include "plan/program.h"
#include "primitives/assemble.h"
#include "primitives/view_specs.h"
#include "python/attributes.h"
#include "python/module.h"
#include "symbol/node.h"

namespace glueball::python {
namespace {

using namespace nb::literals;

template <class... Fields>
nb::object fields(Fields&&... named) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Fields>(named)...);
}

template <class Enum>
const char* name_of(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<int>(value)];
}

const char* name_of(Reduction reduction) {
  return name_of(reduction, {"sum", "product", "max", "min"});
}

// An operator's own products have nothing but a bias in their epilogue; the passes add the rest.
bool is_plain(const spec::Epilogue& epilogue) {
  return epilogue == spec::Epilogue{.has_bias = epilogue.has_bias};
}

nb::object settings_of(const spec::ConvolutionGeometry& geometry) {
  return fields("stride"_a = geometry.stride, "padding"_a = geometry.padding,
                "dilation"_a = geometry.dilation, "groups"_a = geometry.groups);
}

nb::object settings_of(const spec::Selection& selection) {
  return fields("axis"_a = selection.first_axis, "count"_a = selection.axes,
                "bounds"_a = name_of(selection.bounds, {"clip", "wrap", "raise", "strict"}),
                "is_per_line"_a = selection.is_per_line);
}

// A concatenation has none. The part of a base that is replaced is a (start, count, step) on each
// axis, or if it has fewer axes, as a diagonal does, an offset and strides.
nb::object settings_of(const spec::Assemble& assemble) {
  if (!assemble.has_base) return nb::dict();
  const Layout& whole = assemble.output;
  const auto& [part, offset] = assemble.parts[1];
  if (part.rank() != whole.rank()) {
    if (!whole.is_row_major()) return {};
    return fields("offset"_a = offset, "strides"_a = part.strides, "extents"_a = part.shape);
  }
  nb::list ranges;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t stride = whole.strides[axis];
    const int64_t start = offset / stride % std::max<int64_t>(whole.shape[axis], 1);
    ranges.append(nb::make_tuple(start, part.shape[axis], part.strides[axis] / stride));
  }
  return fields("ranges"_a = ranges);
}

// These three give null for a primitive that they do not know.

nb::object settings_of_movement(const Primitive& primitive) {
  if (primitive.as<spec::Reshape>() || primitive.as<spec::Broadcast>() || primitive.as<CopyAs>()) {
    return nb::dict();
  }
  if (const auto* transpose = primitive.as<spec::Transpose>()) {
    return fields("axes"_a = transpose->axes);
  }
  if (const auto* slice = primitive.as<spec::Slice>()) {
    nb::list ranges;
    for (const Range& range : slice->ranges) {
      ranges.append(nb::make_tuple(range.start, range.count, range.step));
    }
    return fields("ranges"_a = ranges);
  }
  if (const auto* diagonal = primitive.as<spec::Diagonal>()) {
    return fields("offset"_a = diagonal->offset,
                  "axes"_a = Ints{diagonal->first_axis, diagonal->second_axis});
  }
  if (const auto* assemble = primitive.as<spec::Assemble>()) return settings_of(*assemble);
  if (const auto* gather = primitive.as<spec::Gather>()) return settings_of(gather->selection);
  if (const auto* scatter = primitive.as<spec::Scatter>()) {
    nb::object settings = settings_of(scatter->selection);
    settings["adds"] = scatter->combine == Combine::kAdd;
    return settings;
  }
  return {};
}

nb::object settings_of_arithmetic(const Primitive& primitive) {
  if (const auto* map = primitive.as<spec::Map>()) {
    return fields("function"_a = nb::str(to_string(map->op).c_str()));
  }
  if (const auto* range = primitive.as<spec::Arange>()) {
    return fields("start"_a = range->start, "step"_a = range->step);
  }
  if (const auto* reduce = primitive.as<spec::Reduce>()) {
    return fields("reduction"_a = name_of(reduce->reduction), "axes"_a = reduce->axes);
  }
  if (const auto* search = primitive.as<spec::ArgReduce>()) {
    return fields("reduction"_a = name_of(search->reduction), "axis"_a = search->axis);
  }
  if (const auto* sum = primitive.as<spec::CumulativeSum>()) return fields("axis"_a = sum->axis);
  if (const auto* top = primitive.as<spec::TopPositions>()) {
    return fields("descending"_a = top->descending);
  }
  if (const auto* rule = primitive.as<spec::SuppressOverlaps>()) {
    return fields("threshold"_a = rule->threshold, "limit"_a = rule->limit,
                  "suppresses_at_threshold"_a = rule->suppresses_at_threshold);
  }
  return {};
}

nb::object settings_of_layer(const Primitive& primitive) {
  if (const auto* product = primitive.as<spec::MatMul>()) {
    return is_plain(product->epilogue) ? nb::dict() : nb::object();
  }
  if (const auto* convolution = primitive.as<spec::Convolution>()) {
    return is_plain(convolution->epilogue) ? settings_of(convolution->geometry) : nb::object();
  }
  if (const auto* transposed = primitive.as<spec::ConvolutionInputGradient>()) {
    return settings_of(transposed->geometry);
  }
  if (const auto* pool = primitive.as<spec::Pool>()) {
    return fields("kind"_a = name_of(pool->kind, {"max", "sum", "mean", "mean_of_image"}),
                  "window"_a = pool->windows.extent, "stride"_a = pool->windows.stride,
                  "padding"_a = pool->windows.padding);
  }
  if (const auto* softmax = primitive.as<spec::Softmax>()) {
    return fields("axis"_a = softmax->axis, "logarithm"_a = softmax->logarithm,
                  "scale"_a = softmax->scale);
  }
  if (const auto* norm = primitive.as<spec::LayerNorm>()) {
    return fields("axis"_a = norm->axis, "epsilon"_a = norm->epsilon);
  }
  return {};
}

// The name of its spec, which `describe` may elaborate on.
template <class... Specs>
std::string kind_among(const Primitive& primitive) {
  std::string kind = primitive.describe();
  ((kind = primitive.as<Specs>() ? std::string(Specs::kName) : kind), ...);
  return kind;
}

class Listing {
 public:
  explicit Listing(const Graph& graph) : graph_(graph), numbers_(graph.values.size()) {
    for (const ValueId input : graph.inputs) numbers_[input] = count_++;
    for (const Graph::Node& node : graph.nodes) add(node);
  }

  // (steps, the number of each output).
  nb::tuple finish() {
    nb::list outputs;
    for (const ValueId output : graph_.outputs) outputs.append(use(output));
    return nb::make_tuple(steps_, outputs);
  }

 private:
  static nb::tuple type_of(const Layout& layout) {
    return nb::make_tuple(layout.shape, layout.dtype);
  }

  int use(ValueId id) {
    const Graph::Value& value = graph_.values[id];
    if (value.source == Graph::Source::kRandomKey) {
      fail(ErrorKind::kNotImplemented, "it draws random numbers");
    }
    if (value.source != Graph::Source::kConstant) return numbers_[id];
    // Its distinct elements, which broadcast to the step's shape.
    Layout distinct = value.layout;
    for (int axis = 0; axis < distinct.rank(); ++axis) {
      if (distinct.strides[axis] == 0 && distinct.shape[axis] > 0) distinct.shape[axis] = 1;
    }
    const nb::object elements = copy_to_numpy(value.constant.view(distinct));
    steps_.append(nb::make_tuple("constant", fields("elements"_a = elements), nb::list(),
                                 nb::make_tuple(type_of(value.layout))));
    return count_++;
  }

  void add(const Graph::Node& node) {
    const Primitive& primitive = *node.primitive;
    nb::list operands;
    for (const ValueId input : node.inputs) operands.append(use(input));
    if (primitive.as<CopyAs>() != nullptr) {
      const Layout& from = graph_.values[node.inputs[0]].layout;
      const Layout& to = graph_.values[node.outputs[0]].layout;
      if (from.shape == to.shape && from.dtype == to.dtype) {
        numbers_[node.outputs[0]] = nb::cast<int>(operands[0]);
        return;
      }
    }
    nb::object settings = settings_of_movement(primitive);
    if (!settings.is_valid()) settings = settings_of_arithmetic(primitive);
    if (!settings.is_valid()) settings = settings_of_layer(primitive);
    if (!settings.is_valid()) {
      fail(ErrorKind::kNotImplemented, "there is no translation of its step '{}'",
           primitive.describe());
    }
    nb::list results;
    for (const ValueId output : node.outputs) {
      numbers_[output] = count_++;
      results.append(type_of(graph_.values[output].layout));
    }
    const std::string kind =
        kind_among<spec::Map, spec::Reduce, spec::MatMul, spec::Convolution, spec::Softmax>(
            primitive);
    steps_.append(nb::make_tuple(kind.c_str(), settings, operands, results));
  }

  const Graph& graph_;
  std::vector<int> numbers_;
  int count_ = 0;
  nb::list steps_;
};

const Operation& operation_of(const Symbol& node) {
  require(node.size() > 0 && !node.outputs()[0].node->is_variable(), "expected an operator's node");
  return *node.outputs()[0].node->operation;
}

// Traces it for inference. `inputs` holds a (shape, dtype) for each, and `shape` is that of its
// first output, which a creation operator may have left to its users.
Graph trace(const Operation& operation, const nb::list& inputs, const Shape& shape) {
  require(inputs.size() == operation.inputs().size(), "expected {} inputs, got {}",
          operation.inputs().size(), inputs.size());
  const ModeScope paused(&Modes::recording, false);
  const ModeScope inferring(&Modes::training, false);
  const DeviceScope on_host({});
  Tracer tracer;
  ArrayList arrays;
  for (const nb::handle input : inputs) {
    arrays.push_back(
        tracer.add_input(Layout::row_major(to_ints(input[0]), to_dtype(input[1])), {}));
  }
  for (const Array& result :
       operation.has_open_shape() ? operation.create(shape) : operation.call(arrays)) {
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

nb::tuple lower_operator(const Symbol& node, const nb::list& inputs, const Shape& shape) {
  try {
    return Listing(trace(operation_of(node), inputs, shape)).finish();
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

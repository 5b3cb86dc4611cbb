// One node of a symbol as plain Python data: its settings, and the primitives that it lowers to.
//
// A step is (kind, settings, operands, [(shape, dtype) of each result]), where the kind and the
// settings are the name and the fields of a spec. Values are numbered: first the node's inputs, and
// then the results of each step. Copies that only change strides are left out. A constant is a step
// for each use, so that two lowerings of a node have the same steps even if numbers happen to be
// equal in only one. The key of a sampler is a step too.
#include "core/check.h"
#include "core/specs/statistics.h"
#include "glueball/autograd.h"
#include "ops/mixed_precision.h"
#include "ops/spelling.h"
#include "plan/program.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "python/attributes.h"
#include "python/module.h"
#include "symbol/node.h"

namespace glueball::python {
namespace {

nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

// Structs and layouts become dicts, lists become tuples, and enumerations become strings.
class PythonSettings final : public SettingsReader {
 public:
  static nb::object of(const Primitive& primitive) {
    PythonSettings reader;
    primitive.show_settings(reader);
    return reader.open_[0].items[0];
  }

  void read_flag(bool flag) override { add(nb::bool_(flag)); }
  void read_number(Scalar number) override { add(nb::cast(number)); }
  void read_word(std::string_view word) override { add(to_str(word)); }
  void read_choice(size_t position, std::string_view names) override {
    read_word(split_list(names).at(position));
  }
  void read_layout(const Layout& layout) override {
    open_struct("shape, strides, dtype");
    add(nb::cast(layout.shape));
    add(nb::cast(layout.strides));
    read_word(to_string(layout.dtype));
    close();
  }
  void open_list() override { open_.emplace_back(); }
  void open_struct(std::string_view field_names) override {
    open_.emplace_back().names = split_list(field_names);
  }
  void close() override {
    const auto [items, names] = std::move(open_.back());
    open_.pop_back();
    if (!names) return add(nb::tuple(items));
    const nb::dict fields;
    for (size_t i = 0; i < names->size(); ++i) fields[to_str((*names)[i])] = items[i];
    add(fields);
  }

 private:
  struct Nest {
    nb::list items;
    std::optional<std::vector<std::string_view>> names;  // of a struct's fields
  };

  void add(nb::handle value) { open_.back().items.append(value); }

  std::vector<Nest> open_{1};  // the innermost last
};

class Listing {
 public:
  explicit Listing(const Graph& graph) : graph_(graph), numbers_(graph.values.size()) {
    for (const ValueId input : graph.inputs) numbers_[input] = count_++;
    for (const ValueId key : graph.random_keys) numbers_[key] = add_source("random_key", {}, key);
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
    if (value.source != Graph::Source::kConstant) return numbers_[id];
    // Its distinct elements, which broadcast to the step's shape.
    Layout distinct = value.layout;
    for (int axis = 0; axis < distinct.rank(); ++axis) {
      if (distinct.strides[axis] == 0 && distinct.shape[axis] > 0) distinct.shape[axis] = 1;
    }
    const nb::dict settings;
    settings["elements"] = copy_to_numpy(value.constant.view(distinct));
    return add_source("constant", settings, id);
  }

  int add_source(const char* kind, const nb::dict& settings, ValueId id) {
    const nb::tuple results = nb::make_tuple(type_of(graph_.values[id].layout));
    steps_.append(nb::make_tuple(kind, settings, nb::list(), results));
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
    nb::list results;
    for (const ValueId output : node.outputs) {
      numbers_[output] = count_++;
      results.append(type_of(graph_.values[output].layout));
    }
    steps_.append(
        nb::make_tuple(to_str(primitive.name()), PythonSettings::of(primitive), operands, results));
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
  const WithoutMixedPrecision as_written;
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

// Other formats have no operators that are as careful as these.
Graph with_statistics_decomposed(Graph graph) {
  plan::Program program{.argument_count = graph.inputs.size(),
                        .result_count = graph.outputs.size(),
                        .is_constant = std::vector<bool>(graph.inputs.size())};
  program.graph = std::move(graph);
  plan::Rewriter rewriter(program);
  rewriter.rewrite([&](const Graph::Node& node) {
    const Primitive& primitive = *node.primitive;
    if (!primitive.as<spec::Statistics>() && !primitive.as<spec::EuclideanNorm>()) return false;
    const ArrayList results = primitive.decompose(rewriter.arrays(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) rewriter.replace(node.outputs[i], results[i]);
    return true;
  });
  return std::move(program.graph);
}

nb::tuple lower_operator(const Symbol& node, const nb::list& inputs, const Shape& shape) {
  try {
    return Listing(with_statistics_decomposed(trace(operation_of(node), inputs, shape))).finish();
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

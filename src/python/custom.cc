// Graph nodes of `Custom` and of libraries' operators, which call Python. `mxnet.ndarray.custom`
// does the work; this gives each node an Operator with that user's inputs and outputs.
#include "core/check.h"
#include "glueball/symbol.h"
#include "primitives/primitive.h"
#include "python/interpreter.h"
#include "python/module.h"

namespace glueball::python {
namespace {

using Node = std::shared_ptr<PyObject>;

// Errors become the engine's own, to which graphs add the node's name.
template <class Work>
auto in_python(const Work& work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail("{}", error.what());
  }
}

void add_inputs(Operator& op, nb::handle names, bool is_auxiliary) {
  for (const nb::handle name : names) {
    op.parameters.push_back({.name = std::string(to_text(name)),
                             .type = ArgumentType::kArray,
                             .is_auxiliary = is_auxiliary});
  }
}

// `method` takes what is known of the inputs, and returns what it knows of inputs and outputs.
template <auto kField, class Convert>
InferenceRule inference_by(const Node& node, const char* method, Convert convert) {
  return [=](Inference& inference) {
    in_python([&] {
      nb::list known;
      for (const PartialArray& input : inference.inputs) {
        known.append(input.*kField ? nb::cast(*(input.*kField)) : nb::none());
      }
      size_t index = 0;
      for (const nb::handle learnt : call_python(nb::handle(node.get()).attr(method), known)) {
        const size_t inputs = inference.inputs.size();
        PartialArray& value =
            index < inputs ? inference.inputs[index] : inference.outputs[index - inputs];
        if (!learnt.is_none()) value.refine(convert(learnt));
        ++index;
      }
    });
  };
}

ArrayList run(const Node& node, Arguments arguments) {
  ArrayList inputs;
  for (const Argument* argument : arguments) {
    if (const auto* list = std::get_if<ArrayList>(argument)) {
      inputs.append(list->begin(), list->end());
    } else {
      inputs.push_back(std::get<Array>(*argument));
    }
  }
  const auto is_abstract = [](const Array& input) { return input.is_abstract(); };
  if (is_tracing() || std::any_of(inputs.begin(), inputs.end(), is_abstract)) throw NeedsValues();
  return in_python([&] { return nb::cast<ArrayList>(call_python(node.get(), inputs)); });
}

std::shared_ptr<const Operator> make_custom(const std::string& name,
                                            const TextAttributes& attributes) {
  nb::dict settings;
  for (const auto& [key, value] : attributes) settings[key.c_str()] = value.c_str();
  if (name != "Custom") settings["op_type"] = name.c_str();
  const nb::object object =
      call_python(nb::module_::import_("mxnet.ndarray.custom").attr("node_for"), settings);
  const Node node = share(object);

  auto op = std::make_shared<Operator>();
  op->name = name;
  op->body = [node](Arguments arguments) { return run(node, arguments); };
  if (!nb::hasattr(object, "arguments")) {  // its class is not registered, so little is known of it
    op->parameters.push_back({.name = "data", .type = ArgumentType::kArrayList});
    return op;
  }
  add_inputs(*op, object.attr("arguments"), false);
  add_inputs(*op, object.attr("auxiliary"), true);
  for (const nb::handle output : object.attr("outputs"))
    op->output_names.emplace_back(to_text(output));
  op->count_outputs = [count = static_cast<int>(op->output_names.size())](const Attributes&) {
    return count;
  };
  op->infer_shapes = inference_by<&PartialArray::shape>(node, "infer_known_shapes", to_ints);
  op->infer_dtypes = inference_by<&PartialArray::dtype>(node, "infer_known_dtypes", to_dtype);
  return op;
}

void define_python_operator(const char* name) {
  define_operator_factory(name, [name = std::string(name)](const TextAttributes& attributes,
                                                           const auto& /*subgraphs*/) {
    return in_python([&] { return make_custom(name, attributes); });
  });
}

}  // namespace

void bind_custom_operators(nb::module_& module) {
  define_python_operator("Custom");
  module.def("define_python_operator", define_python_operator);
}

}  // namespace glueball::python

// Graphs and executors. `mx.sym.Symbol` is a Python subclass of `SymbolGraph`.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/backend.h"
#include "core/check.h"
#include "glueball/executor.h"
#include "glueball/files.h"
#include "ops/spelling.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"
#include "python/arrays.h"
#include "python/binder.h"
#include "python/interpreter.h"
#include "python/module.h"
#include "symbol/node.h"

namespace glueball::python {
namespace {

using namespace nb::literals;

// Names and scopes are kept in Python, so the node is made there.
nb::object make_node(const NodeRequest& request) {
  const auto& parameters = request.op.parameters;
  TextAttributes attributes(request.other_keywords.begin(), request.other_keywords.end());
  for (const int given : request.given) {
    attributes[parameters[given].name] = to_string(*request.arguments[given]);
  }
  nb::list inputs;
  for (const auto& input : request.inputs) {
    const Parameter& parameter = parameters[input.parameter];
    const bool is_named = parameter.type == ArgumentType::kArray;
    inputs.append(nb::make_tuple(is_named ? parameter.name : std::string(), input.symbol));
  }
  static nb::handle finish;
  import_once(finish, "mxnet.symbol.base", "_node_for_call");
  const auto or_none = [](nb::handle object) { return object.is_valid() ? object : nb::none(); };
  return call_python(finish, request.op.name, request.function, inputs, attributes,
                     or_none(request.name), or_none(request.attr), request.flavor == Flavor::kNumpy,
                     request.op.returns_list);
}

// A partial array is (shape or None, dtype or None) in Python.
nb::list to_python(const std::vector<PartialArray>& arrays) {
  nb::list list;
  for (const PartialArray& array : arrays) list.append(nb::make_tuple(array.shape, array.dtype));
  return list;
}

nb::tuple infer_from_python(const Symbol& symbol, const nb::list& known, bool shapes, bool dtypes,
                            nb::handle default_dtype) {
  std::vector<PartialArray> inputs;
  for (const nb::handle pair : known) {
    PartialArray& input = inputs.emplace_back();
    if (!pair[0].is_none()) input.shape = to_ints(pair[0]);
    if (!pair[1].is_none()) input.dtype = to_dtype(pair[1]);
  }
  InferenceOptions options{.shapes = shapes, .dtypes = dtypes};
  if (!default_dtype.is_none()) options.default_dtype = to_dtype(default_dtype);
  const InferredArrays inferred = infer(symbol, std::move(inputs), options);
  return nb::make_tuple(to_python(inferred.inputs), to_python(inferred.outputs));
}

bool has_trait(const Symbol& symbol, const std::string& name) {
  const std::vector<std::string_view> names = split_list(names_of(Trait{}));
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "expected one of the traits {}, got '{}'", names_of(Trait{}), name);
  return symbol.outputs().at(0).node->has(static_cast<Trait>(found - names.begin()));
}

std::optional<size_t> input_with_sparse_gradient(const Symbol& symbol,
                                                 const std::vector<std::string>& stypes) {
  const SymbolNode& node = *symbol.outputs().at(0).node;
  if (node.is_variable() || !node.operation->op().sparse_gradient) return std::nullopt;
  std::vector<StorageKind> kinds(node.inputs.size(), StorageKind::kDense);
  for (size_t i = 0; i < std::min(kinds.size(), stypes.size()); ++i) {
    kinds[i] = storage_kind_named(stypes[i]);
  }
  return node.operation->op().sparse_gradient(node.operation->attributes(), kinds);
}

void bind_graph(nb::module_& module) {
  nb::class_<Symbol>(module, "SymbolGraph")
      .def(nb::init<const Symbol&>())
      // As in a pickle, whose state comes next.
      .def(
          "__init__", [](Symbol* self, const nb::none& /*handle*/) { new (self) Symbol(); },
          nb::arg().none())
      .def_static("_variable", &Symbol::variable)
      .def_static("_apply",
                  [](const std::string& op, const std::string& name,
                     const std::vector<Symbol::Input>& inputs, const TextAttributes& attributes,
                     const std::vector<Symbol>& subgraphs) {
                    return Symbol::apply(op, name, inputs, attributes, subgraphs);
                  })
      .def_static("_group", &Symbol::group)
      .def_static("_next_serial", &Symbol::next_serial)
      .def_static("_parse", [](const std::string& json) { return parse_symbol(json); })
      .def("_to_json", &to_json)
      .def("_become", [](Symbol& self, const Symbol& other) { self = other; })
      .def("_size", &Symbol::size)
      .def("_output", &Symbol::operator[])
      .def("_name", &Symbol::name)
      .def("_operator_name", &Symbol::operator_name)
      .def("_has_trait", &has_trait)
      .def("_input_with_sparse_gradient", &input_with_sparse_gradient)
      .def("_attributes", &Symbol::attributes)
      .def("_set_attributes", &Symbol::set_attributes)
      .def("_input_names", [](const Symbol& self) { return self.input_names(); })
      .def("_auxiliary_flags", &Symbol::auxiliary_flags)
      .def("_weight_flags", &Symbol::weight_flags)
      .def("_output_names", &Symbol::output_names)
      .def("_identities", &Symbol::identities)
      .def("_nodes", &Symbol::nodes)
      .def("_internals", &Symbol::internals)
      .def("_children", &Symbol::children)
      .def("_watched_input_names",
           [](const Symbol& self) { return watched_input_names(*self.outputs().at(0).node); })
      .def("_copy", &Symbol::copy, "replacements"_a, "name"_a.none())
      .def("_cut_since", &Symbol::cut_since)
      .def("_without_amp_casts", &Symbol::without_amp_casts)
      .def("_infer", &infer_from_python, "known"_a, "shapes"_a, "dtypes"_a,
           "default_dtype"_a.none());
  module.def("partial_shape", &partial_shape);
  module.def("dtype_code", [](nb::handle dtype) { return static_cast<int>(to_dtype(dtype)); });
  set_symbol_front_end(
      {[](nb::handle object) { return nb::isinstance<Symbol>(object); }, make_node});
}

nb::list call_compiled(const CompiledSymbol& symbol, nb::handle arrays) {
  ArrayList inputs;
  if (!nb::try_cast(arrays, inputs)) {
    fail(ErrorKind::kType, "a compiled symbol takes a list of NDArrays, but got {}",
         nb::repr(arrays).c_str());
  }
  const Flavor flavor = inputs.empty() ? Flavor::kClassic : flavor_of(arrays[0]);
  return wrap_all(symbol.planned(inputs), flavor);
}

void bind_compiled_symbol(nb::module_& module) {
  using Statistics = CompiledFunction::Statistics;
  nb::class_<Statistics>(module, "PlanStatistics")
      .def_ro("compilations", &Statistics::compilations)
      .def_ro("cached_plans", &Statistics::cached_plans)
      .def_ro("steps", &Statistics::steps)
      .def_ro("arena_bytes", &Statistics::arena_bytes)
      .def_ro("peak_live_bytes", &Statistics::peak_live_bytes);
  nb::class_<CompiledSymbol>(module, "CompiledSymbol")
      .def(
          "__init__",
          [](CompiledSymbol* self, const Symbol& symbol, const std::vector<std::string>& names) {
            new (self) CompiledSymbol(SymbolFunction(symbol, names));
          },
          "symbol"_a, "input_names"_a)
      .def("__call__", &call_compiled)
      .def("statistics", [](const CompiledSymbol& self) { return self.planned.statistics(); })
      .def("describe", [](const CompiledSymbol& self) { return self.planned.describe(); });
}

// Each row of `inputs` is (value, gradient or None, GradReq's number, is_auxiliary).
void make_executor(Executor* self, const std::shared_ptr<CompiledSymbol>& symbol,
                   const nb::list& inputs, const std::vector<Array>& outputs, Device device) {
  std::vector<Executor::Input> bound;
  for (const nb::handle row : inputs) {
    bound.push_back({nb::cast<Array>(row[0]), row[1].is_none() ? Array() : nb::cast<Array>(row[1]),
                     static_cast<GradReq>(nb::cast<int>(row[2])), nb::cast<bool>(row[3])});
  }
  new (self) Executor(symbol, std::move(bound), {outputs.begin(), outputs.end()}, device);
}

// Copies `arrays` into the inputs at `places`, runs, and brings Python's list of the outputs up to
// date. Does nothing and returns false unless each array is an NDArray of its input's shape.
bool forward(Executor& executor, const nb::list& places, nb::handle arrays, bool training,
             const nb::list& outputs, bool is_numpy) {
  ArrayList values;
  if (!nb::try_cast(arrays, values) || values.size() != places.size()) return false;
  Ints inputs;
  for (const nb::handle place : places) {
    const Array& value = values[inputs.size()];
    inputs.push_back(nb::cast<int64_t>(place));
    if (value.shape() != executor.inputs().at(inputs.back()).value.shape()) return false;
  }
  for (size_t i = 0; i < values.size(); ++i) executor.feed(inputs[i], values[i]);
  executor.forward(training);
  for (size_t i = 0; i < executor.outputs().size(); ++i) {
    const nb::object output = outputs[i];
    if (is_array(output) && array_of(output).is(executor.outputs()[i])) continue;
    outputs[i] = wrap(executor.outputs()[i], is_numpy ? Flavor::kNumpy : Flavor::kClassic);
  }
  return true;
}

void observe(Executor& executor, nb::handle callback, bool inputs_too) {
  executor.set_observer([callback = share(callback), inputs_too](
                            const std::string& name, const Array& array, bool is_output) {
    if (!is_output && !inputs_too) return;
    const nb::gil_scoped_acquire acquired;
    const ModeScope paused(&Modes::recording, false);
    call_python(callback.get(), nb::bytes(name.data(), name.size()), array.lazy_copy());
  });
}

void bind_executor(nb::module_& module) {
  nb::class_<Executor>(module, "Executor")
      .def("__init__", &make_executor)
      .def("forward", &forward)
      .def("backward", [](Executor& self, const std::vector<Array>& gradients,
                          bool training) { self.backward(gradients, training); })
      .def("compile", &Executor::compile)
      .def("release_tape", &Executor::release_tape)
      .def("observe", &observe);
  // Unlike `nd.zeros`, it takes any shape in any mode, and needs no memory until it is written.
  module.def("zeros_of_exact_shape", [](const Shape& shape, DType dtype, Device device) {
    return full(shape, 0, dtype, device);
  });
}

}  // namespace

void bind_symbols(nb::module_& module) {
  bind_graph(module);
  bind_compiled_symbol(module);
  bind_executor(module);
}

}  // namespace glueball::python

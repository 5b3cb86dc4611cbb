// Compiled symbols, and the executors that bind them to arrays.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/listing.h"
#include "core/check.h"
#include "glueball/executor.h"
#include "glueball/nd.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"
#include "python/interpreter.h"
#include "python/symbols.h"

namespace glueball::python {
namespace {

using namespace nb::literals;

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
      .def_ro("resizings", &Statistics::resizings)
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

std::vector<std::string> names_of(const SymbolBinder& binder, bool is_auxiliary) {
  std::vector<std::string> names;
  for (const Executor::Input& variable : binder.variables()) {
    if (variable.is_auxiliary == is_auxiliary) names.push_back(variable.name);
  }
  return names;
}

size_t place_of(const SymbolBinder& binder, const std::string& name) {
  const auto& variables = binder.variables();
  const auto found = std::ranges::find(variables, name, &Executor::Input::name);
  if (found == variables.end()) fail(ErrorKind::kValue, "the symbol has no input '{}'", name);
  return found - variables.begin();
}

// Requests come as their numbers.
Executor bind(const SymbolBinder& binder, Device device, const nb::list& arguments,
              const nb::list& gradients, const Ints& requests, const nb::list& states) {
  std::vector<Executor::Input> inputs = binder.variables();
  size_t argument = 0;
  size_t state = 0;
  for (Executor::Input& input : inputs) {
    input.value = nb::cast<Array>(input.is_auxiliary ? states[state++] : arguments[argument]);
    if (input.is_auxiliary) continue;
    if (!gradients[argument].is_none()) input.gradient = nb::cast<Array>(gradients[argument]);
    require(argument < requests.size(), "expected a gradient request for each argument");
    input.request = static_cast<GradReq>(requests[argument++]);
  }
  return binder.bind(std::move(inputs), device);
}

// Only what is said of the symbol's variables is read.
std::map<std::string, PartialArray> known_arrays(const SymbolBinder& binder, const nb::dict& shapes,
                                                 const nb::dict& dtypes) {
  std::map<std::string, PartialArray> known;
  for (const Executor::Input& variable : binder.variables()) {
    const nb::str name(variable.name.data(), variable.name.size());
    const nb::object shape = shapes.get(name, nb::none());
    const nb::object dtype = dtypes.get(name, nb::none());
    if (!shape.is_none()) known[variable.name].shape = partial_shape(to_ints(shape));
    if (!dtype.is_none()) known[variable.name].dtype = to_dtype(dtype);
  }
  return known;
}

Executor simple_bind(const SymbolBinder& binder, Device device, const Ints& requests,
                     const nb::dict& shapes, const nb::dict& dtypes, const nb::dict& storage_kinds,
                     const nb::dict& group_devices, const nb::list& shared_names,
                     const Executor* shared, nb::handle given_buffers) {
  BindOptions options{
      .device = device, .known = known_arrays(binder, shapes, dtypes), .shared = shared};
  for (const int64_t request : requests) options.requests.push_back(static_cast<GradReq>(request));
  for (const auto [name, kind] : storage_kinds) {
    options.storage_kinds.emplace(to_text(name), storage_kind_named(to_text(kind)));
  }
  for (const auto [group, context] : group_devices) {
    options.group_devices.emplace(to_text(group), to_device(context));
  }
  for (const nb::handle name : shared_names) options.shared_names.emplace(to_text(name));
  if (given_buffers.is_none()) return binder.simple_bind(options);

  NamedArrays before;
  if (!nb::try_cast(given_buffers, before)) {
    fail(ErrorKind::kType, "shared_buffer must be a dict of NDArrays by name");
  }
  NamedArrays buffers = before;
  options.buffers = &buffers;
  Executor executor = binder.simple_bind(options);
  for (const auto& [name, buffer] : buffers) {
    if (!before[name] || !buffer.is(before[name])) given_buffers[name.c_str()] = buffer;
  }
  return executor;
}

void bind_symbol_binder(nb::module_& module) {
  nb::class_<SymbolBinder>(module, "SymbolBinder")
      .def(nb::init<const Symbol&>())
      .def_prop_ro("arg_names", [](const SymbolBinder& self) { return names_of(self, false); })
      .def_prop_ro("aux_names", [](const SymbolBinder& self) { return names_of(self, true); })
      .def("listing", [](const SymbolBinder& self,
                         const Executor& executor) { return listing_of(self, executor); })
      .def("place_of", &place_of)
      .def("bind", &bind)
      .def("simple_bind", &simple_bind, "device"_a, "requests"_a, "shapes"_a, "dtypes"_a,
           "storage_kinds"_a, "group_devices"_a, "shared_names"_a, "shared"_a.none(),
           "buffers"_a.none())
      .def("reshape",
           [](const SymbolBinder& self, const Executor& old, const nb::dict& shapes,
              bool partial_shaping, bool allow_up_sizing) {
             return self.reshape(old, known_arrays(self, shapes, {}),
                                 {partial_shaping, allow_up_sizing});
           })
      .def("statistics",
           [](const SymbolBinder& self) { return self.compiled().planned.statistics(); })
      .def("describe", [](const SymbolBinder& self) { return self.compiled().planned.describe(); });
}

// The arguments, their gradients, the auxiliary states and the outputs.
nb::tuple arrays_of(const Executor& executor, bool is_numpy) {
  nb::list arguments;
  nb::list gradients;
  nb::list states;
  for (const Executor::Input& input : executor.inputs()) {
    (input.is_auxiliary ? states : arguments).append(input.value);
    if (!input.is_auxiliary) gradients.append(input.gradient);
  }
  const Flavor flavor = is_numpy ? Flavor::kNumpy : Flavor::kClassic;
  return nb::make_tuple(arguments, gradients, states, wrap_all(executor.outputs(), flavor));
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
      .def("arrays", &arrays_of)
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

void bind_executors(nb::module_& module) {
  bind_compiled_symbol(module);
  bind_executor(module);
  bind_symbol_binder(module);
}

}  // namespace glueball::python

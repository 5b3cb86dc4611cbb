// Deployed models, for the ONNX exporter and the command line.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/network.h"
#include "python/symbols.h"

namespace glueball::python {
namespace {

// They may be NumPy's. A file's entry without contents is None.
NamedArrays to_parameters(const nb::dict& arrays) {
  NamedArrays parameters;
  for (const auto [name, array] : arrays) {
    if (array.is_none()) continue;
    parameters.emplace(to_text(name), is_array(array) ? array_of(array)
                                                      : copy_from_python(array, std::nullopt, {}));
  }
  return parameters;
}

// Each is (name, parameter or None, is_missing, is_label).
nb::list variables_of(const Network& network) {
  nb::list rows;
  for (const Network::Variable& variable : network.variables()) {
    rows.append(nb::make_tuple(variable.name, variable.parameter, variable.is_missing,
                               variable.is_label()));
  }
  return rows;
}

nb::tuple infer_from_python(const Network& network, const nb::dict& given, bool inner) {
  std::vector<PartialArray> known(network.variables().size());
  for (const auto [name, pair] : given) {
    if (const auto place = network.find(to_text(name))) known[*place] = to_partial_array(pair);
  }
  const InferredArrays inferred = network.infer(std::move(known), inner);
  return nb::make_tuple(to_python(inferred.inputs), to_python(inferred.outputs));
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Network>(module, "Network")
      .def("__init__",
           [](Network* self, const Symbol& symbol, const nb::dict& arrays,
              const std::vector<std::string>& outputs) {
             new (self) Network(symbol, to_parameters(arrays), {.outputs = outputs});
           })
      .def("symbol", [](const Network& self) { return self.symbol(); })
      .def("variables", &variables_of)
      .def("infer", &infer_from_python);
  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* self, const Symbol& symbol, const nb::dict& arrays) {
             new (self) Model(symbol, to_parameters(arrays));
           })
      .def("__call__", [](const Model& self, const ArrayList& inputs) { return self.run(inputs); })
      .def("statistics", [](const Model& self) { return self.plans().statistics(); })
      .def("describe", [](const Model& self) { return self.plans().describe(); });
}

}  // namespace glueball::python

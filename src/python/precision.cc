// What `mx.contrib.amp` and `mx.contrib.quantization` are built on.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"
#include "python/interpreter.h"
#include "python/module.h"
#include "symbol/casts.h"
#include "symbol/quantization/balancing.h"
#include "symbol/quantization/quantize.h"

namespace glueball::python {
namespace {

using Strings = std::vector<std::string>;
using ConditionRow = std::tuple<std::string, std::string, Strings>;

void make_mode(MixedPrecision* self, DType dtype, const Strings& narrow, const Strings& float32,
               const std::vector<ConditionRow>& conditions) {
  MixedPrecision::Lists lists{narrow, float32, {}};
  for (const auto& [op, setting, values] : conditions) {
    lists.conditions.push_back({op, setting, values});
  }
  new (self) MixedPrecision(dtype, lists);
}

// Rows of (names, rule, inputs, conditions) for the operators of the table.
nb::list cast_rules() {
  constexpr const char* kRules[] = {"widest",  "narrow", "follows data", "follows all",
                                    "float32", "loss",   "as given"};
  nb::list rows;
  for (const Operator* op : all_operators()) {
    Strings names = {op->name};
    names.insert(names.end(), op->aliases.begin(), op->aliases.end());
    Strings inputs;
    nb::list conditions;
    for (const Parameter& parameter : op->parameters) {
      if (parameter.is_input()) inputs.push_back(parameter.name);
      if (parameter.type == ArgumentType::kArrayList) inputs.push_back("...");
      if (!parameter.float32_choices.empty()) {
        conditions.append(nb::make_tuple(parameter.name, parameter.float32_choices));
      }
    }
    const bool mixes_dtypes = op->cast_rule == CastRule::kWidest && op->infer_dtypes;
    const CastRule rule = mixes_dtypes ? CastRule::kAsGiven : op->cast_rule;
    rows.append(nb::make_tuple(names, kRules[static_cast<int>(rule)], inputs, conditions));
  }
  return rows;
}

void bind_quantization(nb::module_& module) {
  nb::class_<RoundingOptions>(module, "RoundingOptions")
      .def(nb::init<>())
      .def_rw("excluded_nodes", &RoundingOptions::excluded_nodes)
      .def_rw("excluded_operators", &RoundingOptions::excluded_operators)
      .def_rw("codes", &RoundingOptions::codes)
      .def_rw("is_calibrated", &RoundingOptions::is_calibrated)
      .def_rw("rounds_tables", &RoundingOptions::rounds_tables)
      .def_rw("has_row_steps", &RoundingOptions::has_row_steps)
      .def("excluding", [](RoundingOptions copy, const Names& nodes) {
        copy.excluded_nodes.insert(nodes.begin(), nodes.end());
        return copy;
      });
  nb::class_<ChannelBalancer>(module, "ChannelBalancer")
      .def(nb::init<const Symbol&, NamedArrays, const RoundingOptions&>())
      .def("wanted_values", &ChannelBalancer::wanted_values)
      .def("observe", [](ChannelBalancer& self, const std::string& name,
                         const Array& array) { self.observe(name, array); })
      .def("balanced", [](const ChannelBalancer& self) {
        ChannelBalancer::Result result = self.balanced();
        return std::tuple(result.symbol, result.parameters, result.ranges);
      });
  module.def("with_roundings", with_roundings);
  module.def("quantizable_layers", quantizable_layers);
  module.def("values_to_calibrate", values_to_calibrate);
  module.def("with_ranges", with_ranges);
  module.def("parameters_for", parameters_for);
  module.def("without_fused_layers", without_fused_layers);
  module.def("with_stored_weights", [](const Symbol& symbol, NamedArrays parameters) {
    Symbol result = with_stored_weights(symbol, parameters);
    return std::pair(std::move(result), std::move(parameters));
  });
  module.def("observe_values", [](const Symbol& symbol, const Names& wanted,
                                  const NamedArrays& variables, nb::handle callback) {
    observe_values(symbol, wanted, variables, [&](const std::string& name, const Array& array) {
      const nb::gil_scoped_acquire acquired;
      call_python(callback, name, array.lazy_copy());
    });
  });
}

}  // namespace

void bind_precision(nb::module_& module) {
  bind_quantization(module);
  nb::class_<MixedPrecision>(module, "MixedPrecision")
      .def("__init__", &make_mode)
      .def("with_casts", [](const MixedPrecision& self, const Symbol& symbol,
                            const Names& excluded) { return with_casts(symbol, self, excluded); })
      .def("with_narrow_variables",
           [](const MixedPrecision& self, const Symbol& symbol, const Names& kept) {
             return with_narrow_variables(symbol, self.dtype(), kept);
           });
  module.def("cast_rules", cast_rules);
  module.def("set_mixed_precision", set_mixed_precision, nb::arg().none());
  module.def("has_mixed_precision", [] { return mixed_precision() != nullptr; });
  module.def("set_loss_scale", set_loss_scale);
  module.def("with_present_casts", [](const Symbol& symbol) {
    const MixedPrecision* mode = mixed_precision();
    return mode != nullptr ? with_casts(symbol, *mode) : symbol;
  });
}

}  // namespace glueball::python

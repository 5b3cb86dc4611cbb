#include "ops/table.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "ops/numpy/extension_names.h"
#include "ops/sparse/sparse.h"
#include "ops/spelling.h"

namespace glueball {
namespace {

using Slot = Exposure::Slot;

// One entry of a signature: `*name{choices}=default`.
struct Entry {
  explicit Entry(std::string_view spelling) {
    is_hint = spelling.starts_with('~');
    is_variadic = spelling.starts_with('*');
    spelling.remove_prefix(is_hint || is_variadic ? 1 : 0);
    if (const size_t equals = spelling.find('='); equals != std::string_view::npos) {
      default_value = spelling.substr(equals + 1);
      spelling = spelling.substr(0, equals);
    }
    const size_t brace = spelling.find('{');
    name = spelling.substr(0, brace);
    if (brace != std::string_view::npos) {
      choices = spelling.substr(brace + 1, spelling.size() - brace - 2);
    }
  }

  std::string_view name;
  std::string_view choices;
  std::optional<std::string_view> default_value;
  bool is_hint;
  bool is_variadic;
};

std::vector<std::string> to_strings(const std::vector<std::string_view>& views) {
  return {views.begin(), views.end()};
}

Parameter make_parameter(const Entry& entry, detail::ParameterType type) {
  Parameter parameter;
  parameter.name = entry.name;
  parameter.type = type.type;
  parameter.choices = to_strings(split_list(entry.choices, '|'));
  parameter.accepts_none =
      type.is_optional || (type.type == ArgumentType::kArray && entry.default_value == "None");
  if (entry.default_value) parameter.default_value = parameter.parse(*entry.default_value);
  return parameter;
}

// Where MXNet's Python package puts the function for a registered name.
std::vector<std::string> paths_for(std::string_view name) {
  if (!name.starts_with('_')) return {text("nd.{}", name)};
  std::vector<std::string> paths = {text("nd._internal.{}", name)};
  if (constexpr std::string_view kNumpy = "_npi_"; name.starts_with(kNumpy)) {
    paths.push_back(text("np._internal.{}", name.substr(kNumpy.size())));
  }
  for (const std::string_view prefix :
       {"_contrib_", "_linalg_", "_random_", "_image_", "_sparse_"}) {
    if (name.starts_with(prefix)) {
      paths.push_back(
          text("nd.{}.{}", prefix.substr(1, prefix.size() - 2), name.substr(prefix.size())));
    }
  }
  return paths;
}

Parameter& parameter_named(Operator& op, std::string_view name) {
  const int index = op.find_parameter(name);
  require(index >= 0, "{} has no parameter {}", op.name, name);
  return op.parameters[index];
}

std::vector<Slot> parse_slots(Operator& op, std::string_view signature) {
  std::vector<Slot> slots;
  for (const std::string_view spelling : split_list(signature)) {
    const Entry entry(spelling);
    const size_t colon = entry.name.find(':');
    Slot& slot = slots.emplace_back();
    slot.name = entry.name.substr(0, colon);
    slot.is_variadic = entry.is_variadic;
    if (entry.name == "out") {
      slot.parameter = Exposure::kOut;
    } else if (!entry.is_hint) {
      const Parameter& parameter = parameter_named(op, entry.name.substr(colon + 1));
      slot.parameter = static_cast<int>(&parameter - op.parameters.data());
      if (entry.default_value) slot.default_value = parameter.parse(*entry.default_value);
    }
  }
  return slots;
}

std::vector<void (*)(Table&)>& families() {
  static std::vector<void (*)(Table&)> functions;
  return functions;
}

}  // namespace

class Registry {
 public:
  // Never destroyed, since Python's functions point into it until the process ends.
  static const Registry& get() {
    static const Registry* const kRegistry = new Registry;
    return *kRegistry;
  }

  const Operator* find(std::string_view name) const {
    const auto entry = by_name_.find(name);
    return entry == by_name_.end() ? nullptr : entry->second;
  }

  std::vector<const Operator*> operators;
  std::vector<BinaryFunction> binary_functions;

 private:
  Registry() {
    for (const auto define : families()) {
      table_.casts(CastRule::kWidest);
      define(table_);
    }
    const std::vector<std::string_view> sparse_names = split_list(kAlsoNamedSparse);
    for (const auto& op : table_.operators_) {
      for (const std::string_view name : sparse_names) {
        if (name == op->name || std::ranges::count(op->aliases, name) != 0) {
          Definition(*op).aliases(text("_sparse_{}", name));
        }
      }
      operators.push_back(op.get());
      add_name(op->name, *op);
      for (const std::string& alias : op->aliases) add_name(alias, *op);
    }
    for (const auto& [path, name] : kAlsoInNumpyExtension) {
      Definition(*by_name_.at(name)).expose(path);
    }
    for (const auto& function : table_.binary_functions_) {
      binary_functions.push_back({to_strings(split_list(function.paths)), resolve(function.arrays),
                                  resolve(function.scalar_on_right),
                                  resolve(function.scalar_on_left)});
    }
  }

  void add_name(std::string_view name, Operator& op) {
    require(by_name_.emplace(name, &op).second, "the operator {} is defined twice", name);
  }

  const Operator* resolve(std::string_view name) const {
    const Operator* op = find(name);
    require(op != nullptr || name.empty(), "a binary function names the unknown operator {}", name);
    return op;
  }

  Table table_;
  std::unordered_map<std::string_view, Operator*> by_name_;
};

std::span<const Operator* const> all_operators() { return Registry::get().operators; }
std::span<const BinaryFunction> all_binary_functions() { return Registry::get().binary_functions; }
const Operator* find_operator(std::string_view name) { return Registry::get().find(name); }

Family::Family(void (*define)(Table&)) { families().push_back(define); }

Definition Table::add(std::string_view name, std::string_view signature, std::string_view doc,
                      std::span<const detail::ParameterType> types,
                      std::function<ArrayList(Arguments)> body) {
  Operator& op = *operators_.emplace_back(std::make_unique<Operator>());
  op.name = name;
  op.doc = doc;
  op.body = std::move(body);
  op.numpy_semantics = name.starts_with("_np");
  op.cast_rule = cast_rule_;

  std::vector<Slot> slots;
  for (const std::string_view spelling : split_list(signature)) {
    const Entry entry(spelling);
    const size_t index = op.parameters.size();
    if (entry.is_hint) {
      op.hints.emplace_back(entry.name);
    } else {
      require(index < types.size(), "the body of {} lacks the parameter {}", name, entry.name);
      op.parameters.push_back(make_parameter(entry, types[index]));
    }
    slots.push_back({std::string(entry.name),
                     entry.is_hint ? Exposure::kUnused : static_cast<int>(index), std::nullopt,
                     entry.is_variadic});
  }
  require(op.parameters.size() == types.size(), "the signature of {} lacks a parameter", name);
  slots.push_back({"out", Exposure::kOut});
  for (std::string& path : paths_for(name)) op.exposures.push_back({std::move(path), slots});
  return Definition(op);
}

void Table::binary_function(std::string_view paths, std::string_view arrays,
                            std::string_view scalar_on_right, std::string_view scalar_on_left) {
  binary_functions_.push_back({std::string(paths), std::string(arrays),
                               std::string(scalar_on_right), std::string(scalar_on_left)});
}

Definition& Definition::aliases(std::string_view names) {
  for (const std::string_view name : split_list(names)) {
    op_.aliases.emplace_back(name);
    for (const std::string& path : paths_for(name)) expose(path);
  }
  return *this;
}

Definition& Definition::expose(std::string_view paths, std::string_view signature) {
  const std::vector<Slot> slots =
      signature.empty() ? op_.exposures.front().slots : parse_slots(op_, signature);
  for (const std::string_view path : split_list(paths)) {
    op_.exposures.push_back({std::string(path), slots});
  }
  return *this;
}

Definition& Definition::method() { return expose("NDArray." + op_.name); }

Definition& Definition::input_if(std::string_view input,
                                 std::function<bool(const Attributes&)> is_present) {
  parameter_named(op_, input).is_present = std::move(is_present);
  return *this;
}

Definition& Definition::auxiliary(std::string_view inputs) {
  for (const std::string_view input : split_list(inputs)) {
    parameter_named(op_, input).is_auxiliary = true;
  }
  return *this;
}

Definition& Definition::outputs(int count) {
  return outputs([count](const Attributes& /*attributes*/) { return count; });
}

Definition& Definition::outputs(std::function<int(const Attributes&)> count) {
  op_.count_outputs = std::move(count);
  return *this;
}

Definition& Definition::output_names(std::string_view suffixes) {
  op_.output_names = to_strings(split_list(suffixes));
  return *this;
}

Definition& Definition::stored_outputs(int count) {
  op_.stored_outputs = count;
  return *this;
}

Definition& Definition::trait(Trait trait, bool holds) {
  return trait_if(trait, [holds](const Attributes& /*attributes*/) { return holds; });
}

Definition& Definition::trait_if(Trait trait, Condition holds) {
  op_.traits[trait] = std::move(holds);
  return *this;
}

Definition& Definition::initializer(std::string_view input, std::string_view json) {
  op_.initializers.emplace(input, json);
  return *this;
}

Definition& Definition::name_list(ListNaming rule) {
  op_.name_list = std::move(rule);
  return *this;
}

Definition& Definition::setting_for_length(LengthRule rule) {
  op_.setting_for_length = std::move(rule);
  return *this;
}

Definition& Definition::sparse_gradient(SparseGradientRule rule) {
  op_.sparse_gradient = std::move(rule);
  return *this;
}

Definition& Definition::returns_list() {
  op_.returns_list = true;
  return *this;
}

Definition& Definition::infer_shapes(InferenceRule rule) {
  op_.infer_shapes = std::move(rule);
  return *this;
}

Definition& Definition::infer_dtypes(InferenceRule rule) {
  op_.infer_dtypes = std::move(rule);
  return *this;
}

Definition& Definition::casts(CastRule rule) {
  op_.cast_rule = rule;
  return *this;
}

Definition& Definition::float32_if(std::string_view parameter, std::string_view choices) {
  parameter_named(op_, parameter).float32_choices = to_strings(split_list(choices));
  return *this;
}

void same_shapes(Inference& inference) {
  PartialArray common;
  for (const std::span<PartialArray> values : {inference.inputs, inference.outputs}) {
    for (const PartialArray& value : values) {
      if (value.shape) common.refine(*value.shape);
    }
  }
  if (!common.shape) return;
  for (const std::span<PartialArray> values : {inference.inputs, inference.outputs}) {
    for (PartialArray& value : values) value.refine(*common.shape);
  }
}

void shape_of_first_input(Inference& inference) {
  Inference firsts{inference.attributes, inference.inputs.first(1), inference.outputs.first(1)};
  same_shapes(firsts);
}

InferenceRule dtype_of_input(size_t input) {
  return [input](Inference& inference) {
    PartialArray& source = inference.inputs[input];
    for (PartialArray& output : inference.outputs) {
      if (source.dtype) output.refine(*source.dtype);
      if (output.dtype) source.refine(*output.dtype);
    }
  };
}

InferenceRule fixed_dtype(DType dtype) {
  return [dtype](Inference& inference) {
    for (PartialArray& output : inference.outputs) output.refine(dtype);
  };
}

namespace detail {

const Array& Unpack<Array>::from(const Argument& argument) {
  static const Array kAbsent;
  const auto* array = std::get_if<Array>(&argument);
  return array != nullptr ? *array : kAbsent;
}

Device Unpack<Device>::from(const Argument& argument) {
  const auto* device = std::get_if<Device>(&argument);
  return device != nullptr ? *device : default_device();
}

ArrayList to_list(Array result) {
  ArrayList list;
  list.push_back(std::move(result));
  return list;
}

}  // namespace detail
}  // namespace glueball

// Finds or makes the arrays that an executor works on.
#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "glueball/executor.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"
#include "primitives/views.h"
#include "symbol/node.h"

namespace glueball {
namespace {

using Input = Executor::Input;

struct Form {
  Shape shape;
  DType dtype;
  StorageKind kind = StorageKind::kDense;
  Device device;

  Array zeros() const {
    Array dense = full(shape, 0, dtype, device);  // it takes no memory until it is written
    if (kind == StorageKind::kDense) return dense;
    const bool is_csr = kind == StorageKind::kCsr;
    require(is_csr ? shape.size() == 2 : !shape.empty(), "a {} array cannot have the shape {}",
            is_csr ? "CSR" : "row-sparse", shape);
    dense.annotations().storage_kind = kind;
    return stored_zeros_like(dense);
  }
};

// An array of this shape in the memory of another, or a null one if it does not fit.
Array front_part(const Array& array, const Shape& shape) {
  if (!array || array.shape() == shape) return array;
  return is_sparse(array) || element_count(shape) > array.size() ? Array() : alias(array, shape);
}

std::string annotation(const SymbolNode& node, std::string_view key) {
  const auto found = node.attributes.find(key);
  return found == node.attributes.end() ? "" : found->second;
}

template <class Value>
Value value_or(const std::map<std::string, Value>& values, const std::string& key,
               const Value& otherwise) {
  const auto found = values.find(key);
  return found == values.end() ? otherwise : found->second;
}

// The storage of a graph's variables and their gradients.
class StorageKinds {
 public:
  StorageKinds(const std::vector<NodePointer>& nodes, const BindOptions& options) {
    for (const NodePointer& node : nodes) {
      if (node->is_variable()) {
        values_[node.get()] = value_or(options.storage_kinds, node->name, declared(*node));
      } else {
        note_uses(*node);
      }
    }
  }

  StorageKind of_value(const SymbolNode& node) const {
    const auto found = values_.find(&node);
    return found == values_.end() ? StorageKind::kDense : found->second;
  }
  // It is row-sparse if each use of the variable makes it so.
  StorageKind of_gradient(const SymbolNode& variable) const {
    const auto found = has_sparse_gradient_.find(&variable);
    return found != has_sparse_gradient_.end() && found->second ? StorageKind::kRowSparse
                                                                : StorageKind::kDense;
  }

 private:
  static StorageKind declared(const SymbolNode& variable) {
    const std::string code = annotation(variable, "__storage_type__");
    if (code == "1") return StorageKind::kRowSparse;
    return code == "2" ? StorageKind::kCsr : StorageKind::kDense;
  }

  void note_uses(const SymbolNode& node) {
    std::optional<size_t> sparse;
    if (const SparseGradientRule& rule = node.operation->op().sparse_gradient) {
      std::vector<StorageKind> kinds;
      kinds.reserve(node.inputs.size());
      for (const Symbol::Output& input : node.inputs) kinds.push_back(of_value(*input.node));
      sparse = rule(node.operation->attributes(), kinds);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const SymbolNode& input = *node.inputs[i].node;
      if (input.is_variable())
        has_sparse_gradient_.emplace(&input, true).first->second &= sparse == i;
    }
  }

  std::unordered_map<const SymbolNode*, StorageKind> values_;
  std::unordered_map<const SymbolNode*, bool> has_sparse_gradient_;
};

// Gives out the arrays that `BindOptions` offers, or else new ones.
class Supply {
 public:
  explicit Supply(const BindOptions& options) : options_(options) {
    if (options.shared == nullptr) return;
    for (const Input& input : options.shared->inputs()) shared_.emplace(input.name, &input);
  }

  // `role` is the value or the gradient.
  Array array_for(const Input& input, Array Input::*role, const Form& form) const {
    if (input.is_auxiliary || options_.shared_names.contains(input.name)) {
      const auto found = shared_.find(input.name);
      Array shared = found == shared_.end() ? Array() : found->second->*role;
      if (!shared) return form.zeros();
      require(shared.shape() == form.shape && shared.dtype() == form.dtype,
              "'{}' is shared as {}, but is needed as {} {}", input.name, shared, form.dtype,
              form.shape);
      return shared;
    }
    if (options_.buffers == nullptr) return form.zeros();
    Array& buffer = (*options_.buffers)[(role == &Input::value ? "" : "grad of ") + input.name];
    const Array part = front_part(buffer, form.shape);
    return part && part.dtype() == form.dtype ? part : buffer = form.zeros();
  }

 private:
  const BindOptions& options_;
  std::unordered_map<std::string_view, const Input*> shared_;
};

Array resized(const Array& array, const Shape& shape, const std::string& name, bool is_given,
              const ReshapeOptions& options) {
  if (!array || array.shape() == shape) return array;
  const auto require_option = [&](bool is_allowed, std::string_view option) {
    require(is_allowed, "'{}' would change from {} to {}; the option {} allows that", name,
            array.shape(), shape, option);
  };
  require_option(is_given || options.partial_shaping, "partial_shaping");
  if (Array part = front_part(array, shape)) return part;
  require_option(options.allow_up_sizing || element_count(shape) <= array.size(),
                 "allow_up_sizing");
  return Form{shape, array.dtype(), array.annotations().storage_kind, array.device()}.zeros();
}

}  // namespace

SymbolBinder::SymbolBinder(const Symbol& symbol)
    : symbol_(symbol), is_weight_(symbol.weight_flags()) {
  const std::vector<std::string> names = symbol.input_names();
  const std::vector<bool> is_auxiliary = symbol.auxiliary_flags();
  for (size_t i = 0; i < names.size(); ++i) {
    variables_.push_back({.is_auxiliary = is_auxiliary[i], .name = names[i]});
  }
  compiled_ = std::make_shared<const CompiledSymbol>(SymbolFunction(symbol, names));
}

Executor SymbolBinder::bind(std::vector<Input> inputs, Device device) const {
  require(inputs.size() == variables_.size(), "expected arrays for {} variables, got {}",
          variables_.size(), inputs.size());
  std::vector<PartialArray> known;
  known.reserve(inputs.size());
  for (const Input& input : inputs) {
    require(static_cast<bool>(input.value), "'{}' has no array", input.name);
    known.push_back({input.value.shape(), input.value.dtype()});
  }
  return finish(std::move(inputs), infer(symbol_, std::move(known)).outputs, {}, device);
}

Executor SymbolBinder::simple_bind(const BindOptions& options) const {
  const size_t arguments = std::ranges::count(variables_, false, &Input::is_auxiliary);
  require(options.requests.empty() || options.requests.size() == arguments,
          "expected a gradient request for each of {} arguments, got {}", arguments,
          options.requests.size());
  const ModeScope paused(&Modes::recording, false);
  const InferredArrays inferred = complete(options.known);
  const std::vector<NodePointer> nodes = sorted_nodes(symbol_);
  const StorageKinds kinds(nodes, options);
  const Supply supply(options);
  std::vector<Input> inputs = variables_;
  size_t place = 0;
  auto request = options.requests.begin();
  for (const NodePointer& node : nodes) {
    if (!node->is_variable()) continue;
    const PartialArray& type = inferred.inputs[place];
    Input& input = inputs[place++];
    Form form{*type.shape, *type.dtype, kinds.of_value(*node),
              value_or(options.group_devices, annotation(*node, "__ctx_group__"), options.device)};
    input.value = supply.array_for(input, &Input::value, form);
    if (!input.is_auxiliary && request != options.requests.end()) input.request = *request++;
    if (input.request == GradReq::kNull) continue;
    form.kind = kinds.of_gradient(*node);
    input.gradient = supply.array_for(input, &Input::gradient, form);
  }
  return finish(std::move(inputs), inferred.outputs, {}, options.device);
}

Executor SymbolBinder::reshape(const Executor& old,
                               const std::map<std::string, PartialArray>& known,
                               const ReshapeOptions& options) const {
  std::vector<Input> inputs = old.inputs();
  require(inputs.size() == variables_.size(), "the executor is that of another symbol");
  const ModeScope paused(&Modes::recording, false);
  std::map<std::string, PartialArray> with_dtypes = known;
  for (const Input& input : inputs) with_dtypes[input.name].dtype = input.value.dtype();
  const InferredArrays inferred = complete(with_dtypes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i].name;
    for (Array* array : {&inputs[i].value, &inputs[i].gradient}) {
      *array = resized(*array, *inferred.inputs[i].shape, name, known.contains(name), options);
    }
  }
  return finish(std::move(inputs), inferred.outputs, old.outputs(), old.device());
}

InferredArrays SymbolBinder::complete(const std::map<std::string, PartialArray>& known) const {
  std::vector<PartialArray> inputs;
  inputs.reserve(variables_.size());
  for (const Input& variable : variables_) inputs.push_back(value_or(known, variable.name, {}));
  InferredArrays inferred = infer(symbol_, std::move(inputs), {.default_dtype = DType::kFloat32});
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (inferred.inputs[i].has_full_shape()) continue;
    std::string given;
    for (const auto& [name, type] : known) {
      if (type.shape) given += text("{}{}={}", given.empty() ? "" : ", ", name, *type.shape);
    }
    fail("the shape of '{}' does not follow from those given: {}", variables_[i].name,
         given.empty() ? "none" : given);
  }
  return inferred;
}

// An output whose shape depends on values has no array until the first forward pass.
Executor SymbolBinder::finish(std::vector<Input> inputs, const std::vector<PartialArray>& outputs,
                              Arrays old_outputs, Device device) const {
  // Work derived from weights is kept for as long as they stay unchanged.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_weight_[i]) inputs[i].value.annotations().is_parameter = true;
  }
  ArrayList arrays(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].has_full_shape()) continue;
    const Shape& shape = *outputs[i].shape;
    if (i < old_outputs.size()) arrays[i] = front_part(old_outputs[i], shape);
    if (!arrays[i]) arrays[i] = full(shape, 0, outputs[i].dtype.value_or(DType::kFloat32), device);
  }
  return {compiled_, std::move(inputs), std::move(arrays), device};
}

}  // namespace glueball

#include "api/network.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "glueball/autograd.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"

namespace glueball {
namespace {

Symbol with_outputs(const Symbol& whole, const std::vector<std::string>& wanted) {
  require(whole.size() > 0, "the symbol has no outputs");
  if (wanted.empty()) return whole;
  const Symbol internals = whole.internals();
  const std::vector<std::string> names = internals.output_names();
  std::vector<Symbol> outputs;
  for (const std::string& name : wanted) {
    auto found = names.end();
    // Gluon calls a layer's node NAME_fwd.
    for (const char* suffix : {"_output", "_fwd_output", ""}) {
      if (found == names.end()) found = std::ranges::find(names, name + suffix);
    }
    if (found == names.end()) {
      fail(ErrorKind::kValue, "the symbol has no output named '{}'; from the last, it has {}", name,
           quoted_list({names.rbegin(), names.rend()}));
    }
    outputs.push_back(internals[found - names.begin()]);
  }
  return Symbol::group(outputs);
}

Array find_parameter(const NamedArrays& stored, const std::string& name) {
  for (const char* prefix : {"arg:", "aux:", ""}) {
    if (const auto found = stored.find(prefix + name); found != stored.end()) return found->second;
  }
  return {};
}

}  // namespace

Array dense_values(const StoredArray& stored) {
  if (stored.kind == StorageKind::kDense) return stored.values;
  if (stored.values.size() == 0) return full(stored.shape, 0, stored.values.dtype(), {});
  const Array row_starts = stored.kind == StorageKind::kCsr ? stored.indices.front() : Array();
  return make_sparse(stored.shape, {stored.kind, stored.values, stored.indices.back(), row_starts})
      .sparse_form()
      ->expand();
}

NamedArrays by_name(const ArrayFile& file) {
  NamedArrays arrays;
  for (size_t i = 0; i < file.arrays.size(); ++i) {
    arrays[file.names.empty() ? std::to_string(i) : file.names[i]] = dense_values(file.arrays[i]);
  }
  return arrays;
}

std::string quoted_list(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 8;
  std::string list = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    list += text("{}'{}'", i == 0 ? "" : ", ", names[i]);
  }
  return names.size() > kMostShown ? text("{} and {} more", list, names.size() - kMostShown) : list;
}

Network::Network(const Symbol& whole, const NamedArrays& stored, const ModelOptions& options)
    : symbol_(with_outputs(whole, options.outputs)), device_(options.device) {
  const ModeScope paused(&Modes::recording, false);
  const std::vector<std::string> names = symbol_.input_names();
  const std::vector<bool> is_auxiliary = symbol_.auxiliary_flags();
  const std::vector<bool> is_weight = symbol_.weight_flags();
  std::unordered_map<std::string_view, size_t> places;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    const auto [place, is_new] = places.emplace(name, variables_.size());
    sources_.push_back(place->second);
    if (!is_new) continue;
    Variable& variable = variables_.emplace_back(Variable{name, {}, is_auxiliary[i]});
    if (std::count(options.inputs.begin(), options.inputs.end(), name) > 0) continue;
    if (const Array parameter = find_parameter(stored, name)) {
      variable.parameter = to_device(
          is_sparse(parameter) ? with_storage_kind(parameter, StorageKind::kDense) : parameter,
          device_);
      variable.parameter.annotations().is_parameter = true;
    } else {
      variable.is_missing = is_weight[i];
    }
  }
}

Network Network::runnable(const Symbol& whole, const NamedArrays& stored,
                          const ModelOptions& options) {
  Network network(whole, stored, options);
  const auto missing = std::ranges::find_if(network.variables_, &Variable::is_missing);
  if (missing == network.variables_.end()) return network;
  std::vector<std::string> names;
  for (const auto& entry : stored) names.push_back(entry.first);
  fail("the parameters lack '{}', which the symbol needs; they have {}", missing->name,
       quoted_list(names));
}

SymbolFunction Network::function() const {
  std::vector<std::string> names(variables_.size());
  std::transform(variables_.begin(), variables_.end(), names.begin(), std::mem_fn(&Variable::name));
  return {symbol_, names};
}

std::optional<size_t> Network::find(std::string_view name) const {
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i].name == name) return i;
  }
  return std::nullopt;
}

InferredArrays Network::infer_on(const Symbol& graph,
                                 const std::vector<PartialArray>& known) const {
  std::vector<PartialArray> inputs;
  inputs.reserve(sources_.size());
  for (const size_t source : sources_) inputs.push_back(known[source]);
  InferredArrays inferred =
      glueball::infer(graph, std::move(inputs), {.default_dtype = DType::kFloat32});
  std::vector<PartialArray> found(variables_.size());
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!found[sources_[i]].has_full_shape()) found[sources_[i]] = inferred.inputs[i];
  }
  return {std::move(found), std::move(inferred.outputs)};
}

InferredArrays Network::infer(std::vector<PartialArray> known, bool inner) const {
  for (size_t i = 0; i < variables_.size(); ++i) {
    const Array& parameter = variables_[i].parameter;
    if (parameter && !known[i].shape) known[i].shape = parameter.shape();
    if (parameter && !known[i].dtype) known[i].dtype = parameter.dtype();
  }
  const Symbol graph = inner ? symbol_.internals() : symbol_;
  InferredArrays inferred = infer_on(graph, known);
  // A language model flattens its labels, which hides that they are shaped like its tokens.
  const auto tokens = std::ranges::find_if(variables_, [](const Variable& variable) {
    return !variable.parameter && !variable.is_missing && !variable.is_label();
  });
  if (tokens == variables_.end()) return inferred;
  const PartialArray& like = inferred.inputs[tokens - variables_.begin()];
  bool has_guessed = false;
  for (size_t i = 0; like.has_full_shape() && i < variables_.size(); ++i) {
    if (!variables_[i].is_label() || inferred.inputs[i].has_full_shape()) continue;
    known[i].shape = like.shape;
    has_guessed = true;
  }
  return has_guessed ? infer_on(graph, known) : inferred;
}

InferredArrays Network::complete(const std::vector<PartialArray>& known) const {
  InferredArrays inferred = infer(known);
  for (size_t i = 0; i < variables_.size(); ++i) {
    require(inferred.inputs[i].has_full_shape(),
            "the shape of '{}' does not follow from the rest, so it must be among the inputs",
            variables_[i].name);
  }
  return inferred;
}

}  // namespace glueball

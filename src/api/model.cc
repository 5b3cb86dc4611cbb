#include "glueball/model.h"

#include <algorithm>

#include "api/network.h"
#include "core/check.h"
#include "glueball/compiled_function.h"
#include "primitives/copies.h"

namespace glueball {
namespace {

std::vector<std::string> choose_inputs(const Network& network,
                                       const std::vector<std::string>& listed) {
  std::vector<std::string> needed;
  for (const Network::Variable& variable : network.variables()) {
    if (!variable.parameter && !variable.is_label()) needed.push_back(variable.name);
  }
  if (listed.empty()) return needed;
  for (const std::string& name : listed) {
    require(network.find(name).has_value(), "the model has no input named '{}'; it needs {}", name,
            quoted_list(needed));
    require(std::count(listed.begin(), listed.end(), name) == 1, "the input '{}' is listed twice",
            name);
  }
  for (const std::string& name : needed) {
    require(std::count(listed.begin(), listed.end(), name) == 1,
            "the model needs '{}', which is among neither its inputs nor its parameters", name);
  }
  return listed;
}

// The network as a function of the variables at `places`. The others are labels, and get zeros.
CompiledFunction::Function with_zero_labels(const Network& network, std::vector<size_t> places) {
  return [network, function = network.function(), places = std::move(places)](Arrays given) {
    ArrayList arguments(network.variables().size());
    for (size_t i = 0; i < given.size(); ++i) arguments[places[i]] = given[i];
    if (given.size() == arguments.size()) return function(arguments);

    std::vector<PartialArray> known(arguments.size());
    for (const size_t i : places) known[i] = {arguments[i].shape(), arguments[i].dtype()};
    known = network.complete(known).inputs;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments[i]) arguments[i] = full(*known[i].shape, 0, *known[i].dtype, network.device());
    }
    return function(arguments);
  };
}

// Where the inputs go among the variables, and then the parameters.
std::vector<size_t> argument_places(const Network& network,
                                    const std::vector<std::string>& input_names) {
  std::vector<size_t> places;
  places.reserve(network.variables().size());
  for (const std::string& name : input_names) places.push_back(*network.find(name));
  for (size_t i = 0; i < network.variables().size(); ++i) {
    if (network.variables()[i].parameter) places.push_back(i);
  }
  return places;
}

}  // namespace

struct Model::State {
  State(const Symbol& symbol, const NamedArrays& parameters, const ModelOptions& options)
      : network(Network::runnable(symbol, parameters, options)),
        input_names(choose_inputs(network, options.inputs)),
        planned(with_zero_labels(network, argument_places(network, input_names)),
                CompiledFunction::Sizes::kOpen) {}

  Network network;
  std::vector<std::string> input_names;
  CompiledFunction planned;
};

Model::Model(const Symbol& symbol, const NamedArrays& parameters, const ModelOptions& options)
    : state_(std::make_shared<const State>(symbol, parameters, options)) {}

Model Model::load(const std::string& symbol_path, const std::string& params_path,
                  const ModelOptions& options) {
  const Symbol symbol = load_symbol(symbol_path);
  const NamedArrays parameters = nd::load(params_path);
  try {
    return {symbol, parameters, options};
  } catch (const Error& error) {
    fail(error.kind(), "Cannot make a model of '{}' and '{}': {}", symbol_path, params_path,
         error.what());
  }
}

void Model::save(const std::string& symbol_path, const std::string& params_path) const {
  NamedArrays stored;
  for (const Network::Variable& variable : state_->network.variables()) {
    const char* prefix = variable.is_auxiliary ? "aux:" : "arg:";
    if (variable.parameter) stored[prefix + variable.name] = variable.parameter;
  }
  save_symbol(symbol_path, state_->network.symbol());
  nd::save(params_path, stored);
}

const std::vector<std::string>& Model::input_names() const { return state_->input_names; }

std::vector<std::string> Model::output_names() const {
  return state_->network.symbol().output_names();
}

NamedArrays Model::parameters() const {
  NamedArrays parameters;
  for (const Network::Variable& variable : state_->network.variables()) {
    if (variable.parameter) parameters[variable.name] = variable.parameter;
  }
  return parameters;
}

ArrayList Model::weights() const {
  ArrayList weights;
  for (const Network::Variable& variable : state_->network.variables()) {
    if (variable.parameter && !variable.is_auxiliary) weights.push_back(variable.parameter);
  }
  return weights;
}

const CompiledFunction& Model::plans() const { return state_->planned; }

ArrayList Model::run(Arrays inputs) const {
  const Network& network = state_->network;
  const std::vector<std::string>& names = state_->input_names;
  if (inputs.size() != names.size()) {
    fail("the model takes {} inputs ({}), but got {}", names.size(), quoted_list(names),
         inputs.size());
  }
  SmallVector<Array, 16> arguments;
  arguments.reserve(network.variables().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(static_cast<bool>(inputs[i]), "the input '{}' is missing", names[i]);
    arguments.push_back(to_device(inputs[i], network.device()));
  }
  for (const Network::Variable& variable : network.variables()) {
    if (variable.parameter) arguments.push_back(variable.parameter);
  }
  return state_->planned(arguments);
}

Array Model::operator()(const Array& input) const {
  if (const size_t count = state_->network.symbol().size(); count != 1) {
    fail("the model has {} outputs ({}); `run` returns them all", count,
         quoted_list(output_names()));
  }
  return run({&input, 1}).front();
}

}  // namespace glueball

#include "glueball/training.h"

#include <algorithm>

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/descent.h"

namespace glueball {
namespace {

Descent descent_of(const Sgd& sgd) {
  return {&descent_rule("sgd", sgd.momentum != 0 ? 1 : 0),
          {.rate = sgd.learning_rate, .decay = sgd.weight_decay, .momentum = sgd.momentum}};
}

Descent descent_of(const Adam& adam) {
  return {&descent_rule("adam", 2),
          {.rate = adam.learning_rate,
           .decay = adam.weight_decay,
           .momentum = adam.beta1,
           .beta2 = adam.beta2,
           .epsilon = adam.epsilon}};
}

// What all weights have in common.
Descent common_descent(const Trainer::Optimizer& optimizer) {
  return std::visit([](const auto& chosen) { return descent_of(chosen); }, optimizer);
}

}  // namespace

void attach_grad(const Array& variable, GradReq request) {
  require(static_cast<bool>(variable), "attach_grad: expected an array, got a null one");
  mark_variable(variable, zeros_like(variable), request);
}

Trainer::Trainer(Arrays weights, const Optimizer& optimizer)
    : optimizer_(optimizer), weights_(weights.to_list()), states_(weights.size()) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const Array& weight = weights[i];
    require(weight && is_floating(weight.dtype()),
            "Trainer: expected floating weights, but weight {} is {}", i, weight);
    const auto is_same = [&](const Array& other) { return other.is(weight); };
    require(std::none_of(weights.begin(), weights.begin() + i, is_same),
            "Trainer: weight {} is listed twice", i);
  }
  const int states = common_descent(optimizer).rule->state_count;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!gradient_of(weights[i])) attach_grad(weights[i]);
    while (std::ssize(states_[i]) < states) states_[i].push_back(zeros_like(weights[i]));
  }
}

void Trainer::step(double batch_size) {
  require(batch_size > 0, "Trainer: expected a positive batch size, got {}", batch_size);
  Descent common = common_descent(optimizer_);
  common.settings.rescale = 1 / batch_size;
  common.settings.step = static_cast<double>(steps_ + 1);
  std::vector<Descent> descents(weights_.size(), common);
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Array& weight = weights_[i];
    require(has_fresh_gradient(weight),
            "Trainer: weight {}, {}, has had no gradient since the last step", i, weight);
    descents[i].weight = weight;
    descents[i].gradient = gradient_of(weight);
    descents[i].states.append(states_[i].begin(), states_[i].end());
  }
  descend(descents);
  for (const Array& weight : weights_) set_fresh_gradient(weight, false);
  ++steps_;
}

void Trainer::set_learning_rate(double rate) {
  std::visit([rate](auto& chosen) { chosen.learning_rate = rate; }, optimizer_);
}

}  // namespace glueball

#include "glueball/training.h"

#include <algorithm>

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/descent.h"

namespace glueball {
namespace {

// An optimizer's part in one step, in the terms of the update operators.
struct Step {
  DescentSettings settings;
  DescentRule rule;
  double rate;
  double decay;
};

constexpr double kNoClipping = -1;

Step step_of(const Sgd& sgd, double rescale, int64_t /*step*/) {
  const DescentRule rule = sgd.momentum != 0 ? DescentRule::kMomentum : DescentRule::kPlain;
  return {{rescale, kNoClipping, sgd.momentum}, rule, sgd.learning_rate, sgd.weight_decay};
}

Step step_of(const Adam& adam, double rescale, int64_t step) {
  const DescentSettings settings{rescale, kNoClipping, adam.beta1, adam.beta2, adam.epsilon};
  return {settings, DescentRule::kAdam, adam.learning_rate * adam_correction(settings, step),
          adam.weight_decay};
}

Step step_of(const Trainer::Optimizer& optimizer, double rescale, int64_t step) {
  return std::visit([&](const auto& chosen) { return step_of(chosen, rescale, step); }, optimizer);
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
  const int states = state_count(step_of(optimizer, 1, 1).rule);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!gradient_of(weights[i])) attach_grad(weights[i]);
    while (std::ssize(states_[i]) < states) states_[i].push_back(zeros_like(weights[i]));
  }
}

void Trainer::step(double batch_size) {
  require(batch_size > 0, "Trainer: expected a positive batch size, got {}", batch_size);
  const Step step = step_of(optimizer_, 1 / batch_size, steps_ + 1);
  std::vector<Descent> descents;
  descents.reserve(weights_.size());
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Array& weight = weights_[i];
    require(has_fresh_gradient(weight),
            "Trainer: weight {}, {}, has had no gradient since the last step", i, weight);
    descents.push_back({step.rule, weight, gradient_of(weight), states_[i], step.rate, step.decay});
  }
  descend(step.settings, descents);
  for (const Array& weight : weights_) set_fresh_gradient(weight, false);
  ++steps_;
}

void Trainer::set_learning_rate(double rate) {
  std::visit([rate](auto& chosen) { chosen.learning_rate = rate; }, optimizer_);
}

}  // namespace glueball

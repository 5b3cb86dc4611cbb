// The formula of every optimizer. To add one, write it here and name it in `kAll`.
//
// Arithmetic on settings alone costs nothing for each element, so the formulas group it. Roots and
// divisions of elements are what a step's time follows, once the arrays are in the cache.
#pragma once

#include "core/descent_writer.h"

namespace glueball::rules {

// A negative bound is none.
constexpr Term within(Term x, Term bound) {
  const Term limit = select(bound < 0, kInfinity, bound);
  return clamp(x, -limit, limit);
}

// NaN has the sign 0.
constexpr Term sign(Term x) { return (x > 0) - (x < 0); }

constexpr Term clipped(Update& u) { return within(u.rescale * u.gradient, u.clip); }
constexpr Term clipped_then_decayed(Update& u) {
  return multiply_add(u.decay, u.weight, clipped(u));
}
constexpr Term decayed_then_clipped(Update& u) {
  return within(multiply_add(u.decay, u.weight, u.rescale * u.gradient), u.clip);
}

// Moves a running average toward `sample`, and returns it.
constexpr Term follow(Term& average, Term sample, Term keep) {
  return average = multiply_add(keep, average, (1 - keep) * sample);
}

// The share of a running average that its samples have by now.
constexpr Term warmth(Update& u, Term keep) { return select(u.step, 1 - power(keep, u.step), 1); }

// Downhill by `step`, through a velocity if the rule has a state.
constexpr Term descend(Update& u, Term step) {
  if (u.state[0].rule == nullptr) return u.weight - step;
  return u.weight + (u.state[0] = u.momentum * u.state[0] - step);
}

constexpr Term sgd(Update& u) { return descend(u, u.rate * clipped_then_decayed(u)); }

// As in MXNet, the velocity's decay is that of the new weight.
constexpr Term nag(Update& u) {
  const Term g = clipped(u);
  const Term step = u.rate * multiply_add(u.decay, u.weight, g);
  const Term coasting = u.momentum * u.state[0];
  const Term weight = u.weight + (u.momentum * (coasting - step) - step);
  u.state[0] = coasting - u.rate * multiply_add(u.decay, weight, g);
  return weight;
}

// A weight whose `eta` is negative keeps the plain rate.
constexpr Term lars(Update& u) {
  const Term size = sqrt(u.sum_of_squares(u.weight));
  const Term slope = sqrt(u.sum_of_squares(u.gradient));
  const Term trust = u.eta * size / (u.rescale * slope + u.decay * size + u.epsilon);
  const Term applies = (size > 0) * (slope > 0) * (1 - (u.eta < 0));
  return descend(u, u.rate * select(applies, trust, 1) * clipped_then_decayed(u));
}

// LBSGD's own LARS. The gradient is a sum, and `eta` times it is the mean.
constexpr Term lbsgd(Update& u) {
  const Term size = u.sum_of_squares(u.weight);
  const Term slope = u.eta * u.eta * u.sum_of_squares(u.gradient);
  const Term trust = clamp(sqrt(size / (slope + u.decay * size + 1e-18)), 0.01, 100);
  return descend(u, u.rate * trust * clipped_then_decayed(u));
}

// In these two, `lamda` is a decay that no average sees.
constexpr Term signsgd(Update& u) {
  return (1 - u.rate * (u.decay + u.lamda)) * u.weight - u.rate * sign(u.gradient);
}

constexpr Term signum(Update& u) {
  const Term downhill = follow(u.state[0], -clipped_then_decayed(u), u.momentum);
  return (1 - u.rate * u.lamda) * u.weight + u.rate * sign(downhill);
}

constexpr Term sgld(Update& u) {
  return multiply_add(sqrt(u.rate), u.noise(), u.weight - u.rate / 2 * clipped_then_decayed(u));
}

// The last state is the previous weight.
template <int kStates>
constexpr Term dcasgd(Update& u) {
  const Term g = clipped(u);
  const Term drift = u.weight - std::exchange(u.state[kStates - 1], u.weight);
  const Term step = u.rate * (multiply_add(u.decay, u.weight, g) + u.lamda * g * g * drift);
  return kStates == 1 ? u.weight - step : descend(u, step);
}

constexpr Term adam(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term square = follow(u.state[1], g * g, u.beta2);
  const Term rate = u.rate * sqrt(warmth(u, u.beta2)) / warmth(u, u.momentum);
  return u.weight - rate * mean / (sqrt(square) + u.epsilon);
}

// It is given the gradient's scale, and changes nothing if that is zero or not finite.
constexpr Term adamw(Update& u) {
  const Term scale = u.given();
  const Term is_usable = (abs(scale) > 0) * (abs(scale) < kInfinity);
  const Term g = within(scale * u.gradient, u.clip);
  const auto before = u.state;
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term square = follow(u.state[1], g * g, u.beta2);
  u.state = {select(is_usable, mean, before[0]), select(is_usable, square, before[1])};
  const Term step = multiply_add(u.decay, u.weight, u.rate * mean / (sqrt(square) + u.epsilon));
  return select(is_usable, u.weight - u.eta * step, u.weight);
}

// As in MXNet 2.0, the decay takes the corrected rate too.
constexpr Term decoupled_adam(Update& u) {
  const Term g = clipped(u);
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term square = follow(u.state[1], g * g, u.beta2);
  const Term rate = u.rate * sqrt(warmth(u, u.beta2)) / warmth(u, u.momentum);
  return (1 - rate * u.decay) * u.weight - rate * mean / (sqrt(square) + u.epsilon);
}

constexpr Term adabelief(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term surprise = g - mean;
  const Term spread = u.state[1] = follow(u.state[1], surprise * surprise, u.beta2) + u.epsilon;
  const Term rate = u.rate * sqrt(warmth(u, u.beta2)) / warmth(u, u.momentum);
  return u.weight - rate * mean / (sqrt(spread) + u.epsilon);
}

// A weight that has never had a gradient stays, where MXNet makes it 0 / 0.
constexpr Term adamax(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term peak = u.state[1] = maximum(u.beta2 * u.state[1], abs(g));
  return u.weight - u.rate / warmth(u, u.momentum) * select(peak, mean / peak, 0);
}

constexpr Term nadam(Update& u) {
  const auto momentum_in = [&u](Term step) {
    return u.momentum * (1 - 0.5 * power(0.96, step * u.schedule_decay));
  };
  const Term next = momentum_in(u.step + 1);
  const Term g = decayed_then_clipped(u);
  const Term mean = follow(u.state[0], g, u.momentum);
  const Term square = follow(u.state[1], g * g, u.beta2);
  const Term ahead = multiply_add(u.rate * (1 - momentum_in(u.step)) / (1 - u.schedule), g,
                                  u.rate * next / (1 - u.schedule * next) * mean);
  return u.weight - ahead / (sqrt(square) * power(warmth(u, u.beta2), -0.5) + u.epsilon);
}

// It returns the direction in place of a weight.
constexpr Term lamb_direction(Update& u) {
  const Term g = clipped(u);
  const Term scale = sqrt(warmth(u, u.beta2));
  const Term mean = follow(u.state[0], g, u.momentum) * (scale / warmth(u, u.momentum));
  const Term root = sqrt(follow(u.state[1], g * g, u.beta2));
  return multiply_add(u.decay, u.weight, mean / (root + u.epsilon * scale));
}

constexpr Term lamb_along(Update& u, Term direction, Term size, Term length) {
  const Term wanted = clamp(size, u.low, select(u.high < 0, kInfinity, u.high));
  const Term trust = select(wanted, select(length, wanted / length, 1), 1);
  return multiply_add(-u.rate * trust, direction, u.weight);
}

// The gradient is the direction. It is given the norms of the weight and of the direction.
constexpr Term lamb_step(Update& u) {
  const Term size = u.given();
  return lamb_along(u, u.gradient, size, u.given());
}

constexpr Term lamb(Update& u) {
  const Term direction = u.costly(lamb_direction(u));
  const Term size = sqrt(u.sum_of_squares(u.weight));
  return lamb_along(u, direction, size, sqrt(u.sum_of_squares(direction)));
}

constexpr Term adagrad(Update& u) {
  const Term g = clipped(u);
  const Term total = u.state[0] = multiply_add(g, g, u.state[0]);
  return u.weight - u.rate * multiply_add(u.decay, u.weight, g / sqrt(total + u.epsilon));
}

constexpr Term adadelta(Update& u) {
  const Term g = clipped(u);
  const Term square = follow(u.state[0], g * g, u.beta2);
  const Term step = sqrt((u.state[1] + u.epsilon) / (square + u.epsilon)) * g;
  follow(u.state[1], step * step, u.beta2);
  return u.weight - multiply_add(u.decay, u.weight, step);
}

constexpr Term rmsprop(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term square = follow(u.state[0], g * g, u.beta2);
  return within(u.weight - u.rate * g / sqrt(square + u.epsilon), u.high);
}

constexpr Term centred_rmsprop(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term square = follow(u.state[0], g * g, u.beta2);
  const Term mean = follow(u.state[1], g, u.beta2);
  // Rounding could take the variance of a steady gradient below zero.
  const Term variance = clamp(square - mean * mean, 0, kInfinity);
  u.state[2] = u.momentum * u.state[2] - u.rate * g / sqrt(variance + u.epsilon);
  return within(u.weight + u.state[2], u.high);
}

constexpr Term ftrl(Update& u) {
  const Term g = clipped(u);
  const Term slowness = 1 / u.rate;
  const Term old_root = sqrt(u.state[1]);
  const Term root = sqrt(u.state[1] = multiply_add(g, g, u.state[1]));
  const Term pull = u.state[0] = u.state[0] + (g - (root - old_root) * u.weight * slowness);
  const Term excess = within(pull, u.lamda) - pull;
  return select(excess, excess / multiply_add(u.epsilon + root, slowness, u.decay), 0);
}

constexpr Term ftml(Update& u) {
  const Term g = decayed_then_clipped(u);
  const Term root = sqrt(follow(u.state[1], g * g, u.beta2));
  const Term scale = warmth(u, u.momentum) / u.rate;
  const Term stiffness = multiply_add(root, scale / sqrt(warmth(u, u.beta2)), scale * u.epsilon);
  const Term stiffening = stiffness - u.momentum * std::exchange(u.state[0], stiffness);
  u.state[2] = follow(u.state[2], g, u.momentum) - stiffening * u.weight;
  return -u.state[2] / stiffness;
}

// ---- The forms that MXNet 2.0 gives the same optimizers

constexpr Term nag_2(Update& u) {
  const Term step = u.rate * clipped_then_decayed(u);
  const Term velocity = u.state[0] = u.momentum * u.state[0] - step;
  return u.weight + (u.momentum * velocity - step);
}

constexpr Term adagrad_2(Update& u) {
  const Term g = clipped_then_decayed(u);
  const Term total = u.state[0] = multiply_add(g, g, u.state[0]);
  return u.weight - u.rate * g / (sqrt(total) + u.epsilon);
}

constexpr Term adadelta_2(Update& u) {
  const Term g = clipped_then_decayed(u);
  const Term square = follow(u.state[0], g * g, u.beta2);
  const Term step = sqrt((u.state[1] + u.epsilon) / (square + u.epsilon)) * g;
  follow(u.state[1], step * step, u.beta2);
  return u.weight - u.rate * step;
}

constexpr Term rmsprop_2(Update& u) {
  const Term g = clipped_then_decayed(u);
  const Term square = follow(u.state[0], g * g, u.beta2);
  return within(u.weight - u.rate * g / (sqrt(square) + u.epsilon), u.high);
}

// Each has a name, a number of states and a formula.
inline constexpr DescentRule kAll[] = {
    Update::write("sgd", 0, sgd),
    Update::write("sgd", 1, sgd),
    Update::write("adam", 2, adam),
    Update::write("nag", 0, sgd),
    Update::write("nag", 1, nag),
    Update::write("lars", 0, lars),
    Update::write("lars", 1, lars),
    Update::write("lbsgd", 0, lbsgd),
    Update::write("lbsgd", 1, lbsgd),
    Update::write("signum", 0, signsgd),
    Update::write("signum", 1, signum),
    Update::write("sgld", 0, sgld),
    Update::write("dcasgd", 1, dcasgd<1>),
    Update::write("dcasgd", 2, dcasgd<2>),
    Update::write("adamw", 2, adamw),
    Update::write("decoupled_adam", 2, decoupled_adam),
    Update::write("adabelief", 2, adabelief),
    Update::write("adamax", 2, adamax),
    Update::write("nadam", 2, nadam),
    Update::write("lamb", 2, lamb),
    Update::write("lamb_direction", 2, lamb_direction),
    Update::write("lamb_step", 0, lamb_step),
    Update::write("adagrad", 1, adagrad),
    Update::write("adadelta", 2, adadelta),
    Update::write("rmsprop", 1, rmsprop),
    Update::write("rmsprop", 3, centred_rmsprop),
    Update::write("ftrl", 2, ftrl),
    Update::write("ftml", 3, ftml),
    Update::write("nag_2", 0, sgd),
    Update::write("nag_2", 1, nag_2),
    Update::write("adagrad_2", 1, adagrad_2),
    Update::write("adadelta_2", 2, adadelta_2),
    Update::write("rmsprop_2", 1, rmsprop_2),
    Update::write("rmsprop_2", 3, centred_rmsprop),
};
static_assert(std::ranges::all_of(kAll, [](const DescentRule& rule) {
  return rule.coefficient_count <= DescentRule::kMostCoefficients &&
         rule.number_count <= DescentRule::kMostNumbers;
}));

}  // namespace glueball::rules

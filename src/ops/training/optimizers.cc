// Optimizer updates of one weight. Each returns the new weight and writes its states in place.
#include "ops/training/optimizers.h"

#include <cmath>

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/write.h"

namespace glueball {
namespace {

using In = const Array&;

Array sign(In x) { return map(ElementOp::kSign, {x}); }

Array as_number(In x) {
  require(x.size() == 1, "expected an array of one element, got {}", x);
  return reshape(x, {});
}

// Checks an update's arrays, and keeps it off the tape for as long as it lives.
class Update {
 public:
  Update(In weight, In gradient, Arrays states, double rescale, double clip)
      : weight_(weight), gradient_(gradient), rescale_(rescale), clip_(clip) {
    check_update(weight, gradient, states);
  }
  Array gradient() const { return clip_magnitude(gradient_ * rescale_, clip_); }
  // With the weight decay added before clipping.
  Array gradient(double decay) const {
    return clip_magnitude(multiply_add(weight_, decay, gradient_ * rescale_), clip_);
  }

 private:
  ModeScope paused_{&Modes::recording, false};
  In weight_;
  In gradient_;
  double rescale_;
  double clip_;
};

// Spells an update's signature, which ends alike for most of them.
std::string scaled(std::string_view signature) {
  return text("{}, wd=0, rescale_grad=1, clip_gradient=-1", signature);
}

Array sgd(DescentRule rule, In weight, In grad, Arrays states, In master, double lr,
          double momentum, double wd, double rescale, double clip) {
  return with_master(weight, grad, master, [&](In w, In g) {
    return descended({rescale, clip, momentum},
                     {rule, w, g, {states.begin(), states.end()}, lr, wd});
  });
}

void define_descent(Table& table) {
  table.casts(CastRule::kAsGiven);
  // A dense gradient has every row, so `lazy_update` changes nothing.
  table
      .define("sgd_update", scaled("weight, grad, lr") + ", lazy_update=True",
              "A step of gradient descent.",
              [](In weight, In grad, double lr, double wd, double rescale, double clip, bool) {
                return sgd(DescentRule::kPlain, weight, grad, {}, {}, lr, 0, wd, rescale, clip);
              })
      .infer_shapes(same_shapes);
  table
      .define("mp_sgd_update", scaled("weight, grad, weight32, lr") + ", lazy_update=True",
              "`sgd_update` on a float32 copy of the weight.",
              [](In weight, In grad, In master, double lr, double wd, double rescale, double clip,
                 bool) {
                return sgd(DescentRule::kPlain, weight, grad, {}, master, lr, 0, wd, rescale, clip);
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(dtype_of_input(0));
  for (const DescentRule rule : {DescentRule::kMomentum, DescentRule::kNesterov}) {
    const bool is_nesterov = rule == DescentRule::kNesterov;
    const std::string name = is_nesterov ? "nag_mom_update" : "sgd_mom_update";
    table
        .define(name, scaled("weight, grad, mom, lr, momentum=0") + ", lazy_update=True",
                is_nesterov ? "A step with Nesterov's momentum." : "A step with momentum.",
                [rule](In weight, In grad, In mom, double lr, double momentum, double wd,
                       double rescale, double clip, bool) {
                  return sgd(rule, weight, grad, {mom}, {}, lr, momentum, wd, rescale, clip);
                })
        .infer_shapes(same_shapes);
    table
        .define("mp_" + name,
                scaled("weight, grad, mom, weight32, lr, momentum=0") + ", lazy_update=True",
                text("`{}` on a float32 copy of the weight.", name),
                [rule](In weight, In grad, In mom, In master, double lr, double momentum, double wd,
                       double rescale, double clip, bool) {
                  return sgd(rule, weight, grad, {mom}, master, lr, momentum, wd, rescale, clip);
                })
        .infer_shapes(same_shapes)
        .infer_dtypes(dtype_of_input(0));
  }
  table
      .define("adam_update",
              scaled("weight, grad, mean, var, lr, beta1=0.9, beta2=0.999, epsilon=1e-8") +
                  ", lazy_update=True",
              "A step of Adam. The caller folds the bias correction into `lr`.",
              [](In weight, In grad, In mean, In var, double lr, double beta1, double beta2,
                 double epsilon, double wd, double rescale, double clip, bool) {
                return descended({rescale, clip, beta1, beta2, epsilon},
                                 {DescentRule::kAdam, weight, grad, {mean, var}, lr, wd});
              })
      .infer_shapes(same_shapes);
  table
      .define("signsgd_update", scaled("weight, grad, lr"), "A step along the gradient's sign.",
              [](In weight, In grad, double lr, double wd, double rescale, double clip) {
                const Update update(weight, grad, {}, rescale, clip);
                return weight * (1 - lr * wd) - lr * sign(grad);
              })
      .infer_shapes(same_shapes);
  table
      .define("signum_update", scaled("weight, grad, mom, lr, momentum=0") + ", wd_lh=0",
              "A step along the momentum's sign. `wd_lh` is a decay that bypasses the momentum.",
              [](In weight, In grad, In mom, double lr, double momentum, double wd, double rescale,
                 double clip, double wd_lh) {
                const Update update(weight, grad, {mom}, rescale, clip);
                const Array downhill = weight * -wd - update.gradient();
                return weight * (1 - lr * wd_lh) +
                       lr * sign(update_average(mom, downhill, momentum));
              })
      .infer_shapes(same_shapes);
  table.define("_dcasgd_update", scaled("weight, grad, previous, mom=None, lr, momentum, lamda"),
               "A step of delay-compensated descent.",
               [](In weight, In grad, In previous, In mom, double lr, double momentum, double lamda,
                  double wd, double rescale, double clip) {
                 const Update update(weight, grad, {previous, mom ? mom : previous}, rescale, clip);
                 const Array g = update.gradient();
                 Array step = -lr * (g + wd * weight + lamda * square(g) * (weight - previous));
                 if (mom) {
                   step = multiply_add(mom, momentum, step);
                   assign(mom, step);
                 }
                 assign(previous, weight);
                 return weight + step;
               });
}

void define_adaptive(Table& table) {
  table.casts(CastRule::kAsGiven);
  table
      .define("rmsprop_update",
              scaled("weight, grad, n, lr, gamma1=0.95, epsilon=1e-8") + ", clip_weights=-1",
              "A step of RMSProp.",
              [](In weight, In grad, In n, double lr, double gamma1, double epsilon, double wd,
                 double rescale, double clip, double clip_weights) {
                const Update update(weight, grad, {n}, rescale, clip);
                const Array g = update.gradient(wd);
                const Array power = update_average(n, square(g), gamma1);
                return clip_magnitude(weight - lr * g / sqrt(power + epsilon), clip_weights);
              })
      .infer_shapes(same_shapes);
  table
      .define(
          "rmspropalex_update",
          scaled("weight, grad, n, g, delta, lr, gamma1=0.95, gamma2=0.9, epsilon=1e-8") +
              ", clip_weights=-1",
          "A step of centred RMSProp, with momentum `gamma2`.",
          [](In weight, In grad, In n, In mean, In delta, double lr, double gamma1, double gamma2,
             double epsilon, double wd, double rescale, double clip, double clip_weights) {
            const Update update(weight, grad, {n, mean, delta}, rescale, clip);
            const Array g = update.gradient(wd);
            const Array power = update_average(n, square(g), gamma1);
            // Rounding could take the variance of a steady gradient below zero.
            const Array variance = relu(power - square(update_average(mean, g, gamma1)));
            const Array step = gamma2 * delta - lr * g / sqrt(variance + epsilon);
            assign(delta, step);
            return clip_magnitude(weight + step, clip_weights);
          })
      .infer_shapes(same_shapes);
  table
      .define("_sparse_adagrad_update", scaled("weight, grad, history, lr, epsilon=1e-7"),
              "A step of AdaGrad.",
              [](In weight, In grad, In history, double lr, double epsilon, double wd,
                 double rescale, double clip) {
                const Update update(weight, grad, {history}, rescale, clip);
                const Array g = update.gradient();
                const Array total = multiply_add(g, g, history);
                assign(history, total);
                return weight - lr * (g / sqrt(total + epsilon) + wd * weight);
              })
      .aliases("_adagrad_update")
      .infer_shapes(same_shapes);
  table.define(
      "_contrib_group_adagrad_update",
      "weight, grad, history, lr, rescale_grad=1, clip_gradient=-1, epsilon=1e-5",
      "A step of AdaGrad with one rate for each row.",
      [](In weight, In grad, In history, double lr, double rescale, double clip, double epsilon) {
        const Update update(weight, grad, {}, rescale, clip);
        require(weight.rank() == 2 && history.size() == weight.extent(0),
                "expected a matrix, and a history with one entry for each row");
        const Array g = update.gradient();
        const Array total = reshape(history, {history.size(), 1}) + mean(square(g), {1}, true);
        assign(history, reshape(total, history.shape()));
        return weight - lr * g / sqrt(total + epsilon);
      });
  table.define("_adadelta_update", scaled("weight, grad, grad_power, step_power, rho, epsilon"),
               "A step of AdaDelta.",
               [](In weight, In grad, In grad_power, In step_power, double rho, double epsilon,
                  double wd, double rescale, double clip) {
                 const Update update(weight, grad, {grad_power, step_power}, rescale, clip);
                 const Array g = update.gradient();
                 const Array power = update_average(grad_power, square(g), rho);
                 const Array step = sqrt(step_power + epsilon) / sqrt(power + epsilon) * g;
                 update_average(step_power, square(step), rho);
                 return weight - (step + wd * weight);
               });
  table.define("_adamax_update", scaled("weight, grad, mean, peak, lr, beta1, beta2, t"),
               "Step `t` of AdaMax.",
               [](In weight, In grad, In mean, In peak, double lr, double beta1, double beta2,
                  int64_t t, double wd, double rescale, double clip) {
                 const Update update(weight, grad, {mean, peak}, rescale, clip);
                 const Array g = update.gradient(wd);
                 const Array norm = maximum(beta2 * peak, abs(g));
                 assign(peak, norm);
                 // A weight that has never had a gradient stays, where MXNet makes it 0 / 0.
                 const Array direction = select(norm, update_average(mean, g, beta1) / norm, 0);
                 return weight - lr / (1 - std::pow(beta1, t)) * direction;
               });
  table.define(
      "_nadam_update",
      scaled("weight, grad, mean, var, lr, beta1, beta2, epsilon, t, grad_share, mean_share"),
      "Step `t` of Nadam, along the given mixture of the gradient and its mean.",
      [](In weight, In grad, In mean, In var, double lr, double beta1, double beta2, double epsilon,
         int64_t t, double grad_share, double mean_share, double wd, double rescale, double clip) {
        const Update update(weight, grad, {mean, var}, rescale, clip);
        const Array g = update.gradient(wd);
        const Array ahead = grad_share * g + mean_share * update_average(mean, g, beta1);
        const Array power = update_average(var, square(g), beta2) / (1 - std::pow(beta2, t));
        return weight - lr * ahead / (sqrt(power) + epsilon);
      });
  table
      .define("ftrl_update", scaled("weight, grad, z, n, lr, lamda1=0.01, beta=1"),
              "A step of FTRL, with the L1 penalty `lamda1`.",
              [](In weight, In grad, In z, In n, double lr, double lamda1, double beta, double wd,
                 double rescale, double clip) {
                const Update update(weight, grad, {z, n}, rescale, clip);
                const Array g = update.gradient();
                const Array total = multiply_add(g, g, n);
                const Array root = sqrt(total);
                const Array pull = z + (g - (root - sqrt(n)) * weight / lr);
                assign(z, pull);
                assign(n, total);
                const Array excess = clip_magnitude(pull, lamda1) - pull;
                return select(excess, excess / ((beta + root) / lr + wd), 0);
              })
      .infer_shapes(same_shapes);
  table
      .define("ftml_update",
              "weight, grad, d, v, z, lr, beta1=0.6, beta2=0.999, epsilon=1e-8, t, wd=0, "
              "rescale_grad=1, clip_grad=-1",
              "Step `t` of FTML.",
              [](In weight, In grad, In d, In v, In z, double lr, double beta1, double beta2,
                 double epsilon, int64_t t, double wd, double rescale, double clip) {
                const Update update(weight, grad, {d, v, z}, rescale, clip);
                const Array g = update.gradient(wd);
                const Array power = update_average(v, square(g), beta2) / (1 - std::pow(beta2, t));
                const Array stiffness = (1 - std::pow(beta1, t)) / lr * (sqrt(power) + epsilon);
                const Array pull = beta1 * z + (1 - beta1) * g - (stiffness - beta1 * d) * weight;
                assign(d, stiffness);
                assign(z, pull);
                return -pull / stiffness;
              })
      .infer_shapes(same_shapes);
}

void define_decoupled(Table& table) {
  table.casts(CastRule::kAsGiven);
  const std::string adamw =
      "rescale_grad, lr, beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, eta, clip_gradient=-1";
  table.define("_adamw_update", "weight, grad, mean, var, " + adamw,
               "A step of AdamW, or none if the array `rescale_grad` is zero or not finite.",
               [](In weight, In grad, In mean, In var, In rescale, double lr, double beta1,
                  double beta2, double epsilon, double wd, double eta, double clip) {
                 return adamw_step({1, clip, beta1, beta2, epsilon},
                                   {DescentRule::kAdam, weight, grad, {mean, var}, lr, wd}, rescale,
                                   eta);
               });
  table
      .define("_mp_adamw_update", "weight, grad, mean, var, weight32, " + adamw,
              "`_adamw_update` on a float32 copy of the weight.",
              [](In weight, In grad, In mean, In var, In master, In rescale, double lr,
                 double beta1, double beta2, double epsilon, double wd, double eta, double clip) {
                return with_master(weight, grad, master, [&](In w, In g) {
                  return adamw_step({1, clip, beta1, beta2, epsilon},
                                    {DescentRule::kAdam, w, g, {mean, var}, lr, wd}, rescale, eta);
                });
              })
      .infer_dtypes(dtype_of_input(0));

  const std::string first =
      "beta1=0.9, beta2=0.999, epsilon=1e-6, t, bias_correction=True, wd, rescale_grad=1, "
      "clip_gradient=-1";
  table
      .define("lamb_update_phase1", "weight, grad, mean, var, " + first,
              "The direction of step `t` of LAMB.",
              [](In weight, In grad, In mean, In var, double beta1, double beta2, double epsilon,
                 int64_t t, bool corrects, double wd, double rescale, double clip) {
                return lamb_direction({rescale, clip, beta1, beta2, epsilon},
                                      {DescentRule::kAdam, weight, grad, {mean, var}, 0, wd}, t,
                                      corrects);
              })
      .infer_shapes(same_shapes);
  table
      .define("mp_lamb_update_phase1", "weight, grad, mean, var, weight32, " + first,
              "`lamb_update_phase1` on a float32 copy of the weight.",
              [](In, In grad, In mean, In var, In master, double beta1, double beta2,
                 double epsilon, int64_t t, bool corrects, double wd, double rescale, double clip) {
                const Array g = cast(grad, master.dtype());
                return lamb_direction({rescale, clip, beta1, beta2, epsilon},
                                      {DescentRule::kAdam, master, g, {mean, var}, 0, wd}, t,
                                      corrects);
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(dtype_of_input(4));
  table.define("lamb_update_phase2", "weight, g, r1, r2, lr, lower_bound=-1, upper_bound=-1",
               "LAMB's step along `g`, given the norms of the weight and of `g`.", lamb_step);
  table
      .define("mp_lamb_update_phase2",
              "weight, g, r1, r2, weight32, lr, lower_bound=-1, upper_bound=-1",
              "`lamb_update_phase2` on a float32 copy of the weight.",
              [](In weight, In g, In r1, In r2, In master, double lr, double low, double high) {
                return with_master(weight, g, master, [&](In w, In direction) {
                  return lamb_step(w, direction, r1, r2, lr, low, high);
                });
              })
      .infer_dtypes(dtype_of_input(0));
}

const Family kDescentOperators(define_descent);
const Family kAdaptiveOperators(define_adaptive);
const Family kDecoupledOperators(define_decoupled);

}  // namespace

Array with_master(In weight, In gradient, In master, const std::function<Array(In, In)>& step) {
  const ModeScope paused(&Modes::recording, false);
  if (!master) return step(weight, gradient);
  require(master.shape() == weight.shape() && master.dtype() == DType::kFloat32,
          "expected a float32 copy of the weight, {}, got {}", weight, master);
  const Array updated = step(master, cast(gradient, DType::kFloat32));
  assign(master, updated);
  return cast(updated, weight.dtype());
}

Array adamw_step(const DescentSettings& settings, const Descent& descent, In rescale, double eta) {
  const Array& weight = descent.weight;
  const Update update(weight, descent.gradient, descent.states, 1, -1);
  const Array scale = as_number(rescale);
  const Array is_usable = test(ElementOp::kLogicalAnd, {map(ElementOp::kIsFinite, {scale}), scale});
  const Array g = clip_magnitude(descent.gradient * cast(scale, weight.dtype()), settings.clip);
  const auto follow = [&](In average, In sample, double keep) {
    Array updated = select(is_usable, keep * average + (1 - keep) * sample, average);
    assign(average, updated);
    return updated;
  };
  const Array mean = follow(descent.states[0], g, settings.momentum);
  const Array variance = follow(descent.states[1], square(g), settings.beta2);
  const Array step =
      descent.rate * mean / (sqrt(variance) + settings.epsilon) + descent.decay * weight;
  return select(is_usable, weight - eta * step, weight);
}

Array lamb_direction(const DescentSettings& settings, const Descent& descent, int64_t step,
                     bool corrects_bias) {
  const Update update(descent.weight, descent.gradient, descent.states, settings.rescale,
                      settings.clip);
  const Array g = update.gradient();
  Array mean = update_average(descent.states[0], g, settings.momentum);
  Array variance = update_average(descent.states[1], square(g), settings.beta2);
  if (corrects_bias) {
    mean = mean / (1 - std::pow(settings.momentum, step));
    variance = variance / (1 - std::pow(settings.beta2, step));
  }
  return multiply_add(descent.weight, descent.decay, mean / (sqrt(variance) + settings.epsilon));
}

Array lamb_step(In weight, In direction, In weight_norm, In direction_norm, double rate,
                double lower_bound, double upper_bound) {
  const Update update(weight, direction, {}, 1, -1);
  Array wanted = as_number(weight_norm);
  if (lower_bound >= 0) wanted = maximum(wanted, lower_bound);
  if (upper_bound >= 0) wanted = minimum(wanted, upper_bound);
  const Array length = as_number(direction_norm);
  const Array trust = select(test(ElementOp::kLogicalAnd, {wanted, length}), wanted / length, 1);
  return multiply_add(direction, cast(trust * -rate, weight.dtype()), weight);
}

}  // namespace glueball

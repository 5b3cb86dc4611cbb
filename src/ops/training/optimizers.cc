// Optimizer updates of one weight. Each returns the new weight and writes its states in place. The
// formulas are in `core/descent_rules.h`.
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/descent.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/statistics.h"
#include "primitives/write.h"

namespace glueball {
namespace {

using In = const Array&;

Array update(std::string_view rule, const DescentSettings& settings, In weight, In gradient,
             Arrays states = {}, In master = {}, Arrays numbers = {}) {
  Descent descent{&descent_rule(rule, static_cast<int>(states.size())),
                  settings,
                  weight,
                  gradient,
                  {states.begin(), states.end()},
                  master,
                  {numbers.begin(), numbers.end()}};
  return descended({&descent, 1}).front();
}

// Spells an update's signature, which ends alike for most of them.
std::string scaled(std::string_view signature) {
  return text("{}, wd=0, rescale_grad=1, clip_gradient=-1", signature);
}

// A dense gradient has every row, so `lazy_update` changes nothing here.
std::string lazy(std::string_view signature) { return scaled(signature) + ", lazy_update=True"; }

void define_descent(Table& table) {
  table.casts(CastRule::kAsGiven);
  table
      .define("sgd_update", lazy("weight, grad, lr"), "A step of gradient descent.",
              [](In weight, In grad, double lr, double wd, double rescale, double clip, bool) {
                return update("sgd", {lr, wd, rescale, clip}, weight, grad);
              })
      .infer_shapes(same_shapes);
  table
      .define("mp_sgd_update", lazy("weight, grad, weight32, lr"),
              "`sgd_update` on a float32 copy of the weight.",
              [](In weight, In grad, In master, double lr, double wd, double rescale, double clip,
                 bool) {
                return update("sgd", {lr, wd, rescale, clip}, weight, grad, {}, master);
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(dtype_of_input(0));
  for (const std::string_view rule : {"sgd", "nag"}) {
    table
        .define(text("{}_mom_update", rule), lazy("weight, grad, mom, lr, momentum=0"),
                rule == "nag" ? "A step with Nesterov's momentum." : "A step with momentum.",
                [rule](In weight, In grad, In mom, double lr, double momentum, double wd,
                       double rescale, double clip, bool) {
                  return update(rule, {lr, wd, rescale, clip, momentum}, weight, grad, {mom});
                })
        .infer_shapes(same_shapes);
    table
        .define(
            text("mp_{}_mom_update", rule), lazy("weight, grad, mom, weight32, lr, momentum=0"),
            text("`{}_mom_update` on a float32 copy of the weight.", rule),
            [rule](In weight, In grad, In mom, In master, double lr, double momentum, double wd,
                   double rescale, double clip, bool) {
              return update(rule, {lr, wd, rescale, clip, momentum}, weight, grad, {mom}, master);
            })
        .infer_shapes(same_shapes)
        .infer_dtypes(dtype_of_input(0));
  }
  table
      .define("signsgd_update", scaled("weight, grad, lr"), "A step along the gradient's sign.",
              [](In weight, In grad, double lr, double wd, double rescale, double clip) {
                return update("signum", {lr, wd, rescale, clip}, weight, grad);
              })
      .infer_shapes(same_shapes);
  table
      .define("signum_update", scaled("weight, grad, mom, lr, momentum=0") + ", wd_lh=0",
              "A step along the momentum's sign. `wd_lh` is a decay that bypasses the momentum.",
              [](In weight, In grad, In mom, double lr, double momentum, double wd, double rescale,
                 double clip, double wd_lh) {
                DescentSettings settings{lr, wd, rescale, clip, momentum};
                settings.lamda = wd_lh;
                return update("signum", settings, weight, grad, {mom});
              })
      .infer_shapes(same_shapes);
}

// Its state has an element for each row, so it is no elementwise rule.
Array group_adagrad(In weight, In grad, In history, double lr, double rescale, double clip_gradient,
                    double epsilon) {
  const ModeScope paused(&Modes::recording, false);
  check_update(weight, grad, {});
  require(weight.rank() == 2 && history.size() == weight.extent(0),
          "expected a matrix, and a history with one entry for each row");
  // Where it can, the scale joins each row's factor, which saves a pass.
  const bool scales_first = clip_gradient >= 0 || is_half(grad.dtype());
  Array g = scales_first ? grad * rescale : grad;
  if (clip_gradient >= 0) g = clip(g, -clip_gradient, clip_gradient);
  const double scale = scales_first ? 1 : rescale;
  // A norm takes one pass, but its square could leave the range of 16 bits.
  const Array squares = g.dtype() == DType::kFloat32 ? square(euclidean_norm(g, {1})) / g.extent(1)
                                                     : mean(square(g), {1}, true);
  const Array total = multiply_add(squares, scale * scale, reshape(history, {history.size(), 1}));
  assign(history, reshape(total, history.shape()));
  return multiply_add(g, -lr * scale / sqrt(total + epsilon), weight);
}

void define_adaptive(Table& table) {
  table.casts(CastRule::kAsGiven);
  table
      .define("adam_update",
              lazy("weight, grad, mean, var, lr, beta1=0.9, beta2=0.999, epsilon=1e-8"),
              "A step of Adam. The caller folds the bias correction into `lr`.",
              [](In weight, In grad, In mean, In var, double lr, double beta1, double beta2,
                 double epsilon, double wd, double rescale, double clip, bool) {
                return update("adam", {lr, wd, rescale, clip, beta1, beta2, epsilon}, weight, grad,
                              {mean, var});
              })
      .infer_shapes(same_shapes);
  table
      .define("rmsprop_update",
              scaled("weight, grad, n, lr, gamma1=0.95, epsilon=1e-8") + ", clip_weights=-1",
              "A step of RMSProp.",
              [](In weight, In grad, In n, double lr, double gamma1, double epsilon, double wd,
                 double rescale, double clip, double clip_weights) {
                DescentSettings settings{lr, wd, rescale, clip, 0, gamma1, epsilon};
                settings.high = clip_weights;
                return update("rmsprop", settings, weight, grad, {n});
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
            DescentSettings settings{lr, wd, rescale, clip, gamma2, gamma1, epsilon};
            settings.high = clip_weights;
            return update("rmsprop", settings, weight, grad, {n, mean, delta});
          })
      .infer_shapes(same_shapes);
  table
      .define("_sparse_adagrad_update", scaled("weight, grad, history, lr, epsilon=1e-7"),
              "A step of AdaGrad.",
              [](In weight, In grad, In history, double lr, double epsilon, double wd,
                 double rescale, double clip) {
                return update("adagrad", {lr, wd, rescale, clip, 0, 0, epsilon}, weight, grad,
                              {history});
              })
      .infer_shapes(same_shapes);
  table.define("_contrib_group_adagrad_update",
               "weight, grad, history, lr, rescale_grad=1, clip_gradient=-1, epsilon=1e-5",
               "A step of AdaGrad with one rate for each row.", group_adagrad);
  table
      .define("ftrl_update", scaled("weight, grad, z, n, lr, lamda1=0.01, beta=1"),
              "A step of FTRL, with the L1 penalty `lamda1`.",
              [](In weight, In grad, In z, In n, double lr, double lamda1, double beta, double wd,
                 double rescale, double clip) {
                DescentSettings settings{lr, wd, rescale, clip, 0, 0, beta};
                settings.lamda = lamda1;
                return update("ftrl", settings, weight, grad, {z, n});
              })
      .infer_shapes(same_shapes);
  table
      .define("ftml_update",
              "weight, grad, d, v, z, lr, beta1=0.6, beta2=0.999, epsilon=1e-8, t, wd=0, "
              "rescale_grad=1, clip_grad=-1",
              "Step `t` of FTML.",
              [](In weight, In grad, In d, In v, In z, double lr, double beta1, double beta2,
                 double epsilon, int64_t t, double wd, double rescale, double clip) {
                const auto step = static_cast<double>(t);
                return update("ftml", {lr, wd, rescale, clip, beta1, beta2, epsilon, step}, weight,
                              grad, {d, v, z});
              })
      .infer_shapes(same_shapes);
}

Array mp_adamw(In weight, In grad, In mean, In var, In master, In rescale, double lr, double beta1,
               double beta2, double epsilon, double wd, double eta, double clip) {
  return update("adamw", {lr, wd, 1, clip, beta1, beta2, epsilon, 0, eta}, weight, grad,
                {mean, var}, master, {rescale});
}

Array lamb_direction(In weight, In grad, In mean, In var, double beta1, double beta2,
                     double epsilon, int64_t t, bool corrects_bias, double wd, double rescale,
                     double clip) {
  const double step = corrects_bias ? static_cast<double>(t) : 0;
  return update("lamb_direction", {0, wd, rescale, clip, beta1, beta2, epsilon, step}, weight, grad,
                {mean, var});
}

Array mp_lamb_step(In weight, In direction, In size, In length, In master, double lr, double low,
                   double high) {
  return update("lamb_step", {.rate = lr, .low = low, .high = high}, weight, direction, {}, master,
                {size, length});
}

void define_decoupled(Table& table) {
  table.casts(CastRule::kAsGiven);
  const std::string adamw =
      "rescale_grad, lr, beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, eta, clip_gradient=-1";
  table.define("_adamw_update", "weight, grad, mean, var, " + adamw,
               "A step of AdamW, or none if the array `rescale_grad` is zero or not finite.",
               [](In weight, In grad, In mean, In var, In rescale, double lr, double beta1,
                  double beta2, double epsilon, double wd, double eta, double clip) {
                 return mp_adamw(weight, grad, mean, var, {}, rescale, lr, beta1, beta2, epsilon,
                                 wd, eta, clip);
               });
  table
      .define("_mp_adamw_update", "weight, grad, mean, var, weight32, " + adamw,
              "`_adamw_update` on a float32 copy of the weight.", mp_adamw)
      .infer_dtypes(dtype_of_input(0));

  const std::string first =
      "beta1=0.9, beta2=0.999, epsilon=1e-6, t, bias_correction=True, wd, rescale_grad=1, "
      "clip_gradient=-1";
  table
      .define("lamb_update_phase1", "weight, grad, mean, var, " + first,
              "The direction of step `t` of LAMB.", lamb_direction)
      .infer_shapes(same_shapes);
  table
      .define("mp_lamb_update_phase1", "weight, grad, mean, var, weight32, " + first,
              "`lamb_update_phase1` on a float32 copy of the weight.",
              [](In, In grad, In mean, In var, In master, double beta1, double beta2,
                 double epsilon, int64_t t, bool corrects, double wd, double rescale, double clip) {
                return lamb_direction(master, cast(grad, master.dtype()), mean, var, beta1, beta2,
                                      epsilon, t, corrects, wd, rescale, clip);
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(dtype_of_input(4));
  table.define("lamb_update_phase2", "weight, g, r1, r2, lr, lower_bound=-1, upper_bound=-1",
               "LAMB's step along `g`, given the norms of the weight and of `g`.",
               [](In weight, In g, In r1, In r2, double lr, double low, double high) {
                 return mp_lamb_step(weight, g, r1, r2, {}, lr, low, high);
               });
  table
      .define("mp_lamb_update_phase2",
              "weight, g, r1, r2, weight32, lr, lower_bound=-1, upper_bound=-1",
              "`lamb_update_phase2` on a float32 copy of the weight.", mp_lamb_step)
      .infer_dtypes(dtype_of_input(0));
}

const Family kDescentOperators(define_descent);
const Family kAdaptiveOperators(define_adaptive);
const Family kDecoupledOperators(define_decoupled);

}  // namespace
}  // namespace glueball

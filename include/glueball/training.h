// Gradients and optimizers, as `mx.autograd` and Gluon's `Trainer` have them.
#pragma once

#include <variant>
#include <vector>

#include "glueball/array.h"
#include "glueball/autograd.h"

#pragma GCC visibility push(default)
namespace glueball {

// Makes `variable` a leaf of the tape. After `backward`, `gradient_of` gives its gradient.
void attach_grad(const Array& variable, GradReq request = GradReq::kWrite);

// Until the end of the scope, this thread's operators are recorded, and its layers train.
class Recording {
  ModeScope recording_{&Modes::recording, true};
  ModeScope training_{&Modes::training, true};
};

// Differentiates the sum of the elements of `loss`.
inline void backward(const Array& loss) { backward(Arrays(&loss, 1)); }

struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
};

struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

// Updates weights in place, all in one kernel. One thread at a time may use it.
class Trainer {
 public:
  using Optimizer = std::variant<Sgd, Adam>;

  // Attaches a gradient to each weight that has none.
  Trainer(Arrays weights, const Optimizer& optimizer);
  // A copy would share the optimizer's states, but not its count of steps.
  Trainer(Trainer&&) = default;
  Trainer& operator=(Trainer&&) = default;

  // Takes a step with the gradients divided by `batch_size`. Throws, having changed nothing, if no
  // backward pass has reached some weight since the last step.
  void step(double batch_size = 1);
  void set_learning_rate(double rate);

 private:
  Optimizer optimizer_;
  ArrayList weights_;
  std::vector<SmallVector<Array, 2>> states_;  // for each weight
  int64_t steps_ = 0;
};

}  // namespace glueball
#pragma GCC visibility pop

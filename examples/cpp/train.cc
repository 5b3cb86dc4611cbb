// Trains an MLP to tell three spirals apart, and saves it in the working directory.
#include <glueball/glueball.h>

#include <iostream>

using namespace glueball;

namespace {

constexpr int kClasses = 3;
constexpr int kHidden = 64;
constexpr int kBatchSize = 300;

struct Batch {
  Array points;
  Array labels;
};

// Class 0 comes first, then 1, then 2, and so on in turn.
Batch draw_spirals(int64_t count) {
  const Array labels = nd::op("_mod_scalar", {nd::arange(0, count)}, {{"scalar", kClasses}});
  const Array radius = nd::uniform({count}, 0.2, 1);
  const Array angle = 2.1 * labels + 4 * radius + nd::normal({count}, 0, 0.1);
  const Array x = radius * nd::op("cos", {angle});
  const Array y = radius * nd::op("sin", {angle});
  return {nd::op("stack", {x, y}, {{"axis", 1}}), labels};
}

Model make_mlp() {
  Symbol net = Symbol::variable("data");
  net = Symbol::apply("FullyConnected", "hidden", {{"data", net}}, {{"num_hidden", "64"}});
  net = Symbol::apply("Activation", "relu", {{"data", net}}, {{"act_type", "relu"}});
  net = Symbol::apply("FullyConnected", "scores", {{"data", net}}, {{"num_hidden", "3"}});
  return {net,
          {{"hidden_weight", nd::normal({kHidden, 2})},
           {"hidden_bias", nd::zeros({kHidden})},
           {"scores_weight", nd::normal({kClasses, kHidden}, 0, 0.1)},
           {"scores_bias", nd::zeros({kClasses})}}};
}

void train(const Model& model) {
  Trainer trainer(model.weights(), Adam{.learning_rate = 0.02});
  for (int step = 0; step < 300; ++step) {
    const Batch batch = draw_spirals(kBatchSize);
    {
      const Recording recording;
      backward(nd::op("softmax_cross_entropy", {model(batch.points), batch.labels}));
    }
    trainer.step(kBatchSize);
  }
  model.save("spirals-symbol.json", "spirals-0000.params");
}

}  // namespace

int main() {
  try {
    nd::seed(1);
    const Model model = make_mlp();
    train(model);
    const Batch test = draw_spirals(kBatchSize);
    const Array hits = nd::op("broadcast_equal", {nd::argmax(model(test.points), 1), test.labels});
    std::cout << "accuracy " << nd::mean(hits).item().real() << '\n';
    nd::save("spirals-samples.nd", {{"points", nd::slice_axis(test.points, 0, 0, 6)}});
  } catch (const Error& error) {
    std::cerr << "train: " << error.what() << '\n';
    return 1;
  }
}

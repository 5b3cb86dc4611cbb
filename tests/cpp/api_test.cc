// The API that C++ programs use.
#include <unistd.h>

#include <sstream>
#include <thread>

#include "arrays.h"
#include "cpu/lapack.h"
#include "glueball/glueball.h"

namespace glueball::testing {
namespace {

template <class Body>
void expect_error(const Body& body, std::string_view words) {
  try {
    body();
    ADD_FAILURE() << "nothing was thrown; expected: " << words;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(words), std::string::npos) << error.what();
  }
}

std::string printed(const Array& array) { return (std::ostringstream() << array).str(); }

std::string temporary(const std::string& name) {
  return ::testing::TempDir() + std::to_string(getpid()) + name;
}

TEST(Nd, ArithmeticBroadcastsAndTakesNumbersOnEitherSide) {
  const Array a = nd::array({1, 2, 4, 8}, {2, 2});
  const Array row = nd::array({1, 2});
  expect_values(a + row, {2, 4, 5, 10});
  expect_values(a - row, {0, 0, 3, 6});
  expect_values(a * row, {1, 4, 4, 16});
  expect_values(a / row, {1, 1, 4, 4});
  expect_values((1 + row + 1) * 2 - 1, {5, 7});
  expect_values(1 - 3 * row / 2, {-0.5, -2});
  expect_values(-(1 / row), {-1, -0.5});
  EXPECT_EQ((nd::array<int32_t>({7}) * 2.5).item(), Scalar(14));  // as in MXNet
  expect_error([&] { a + nd::ones({3}); }, "broadcast_add");
  expect_error([&] { Array() * a; }, "lhs is required");
}

TEST(Nd, CreatesArrays) {
  expect_values(nd::full({2}, 1.5) + nd::zeros({2}) + nd::ones({2}), {2.5, 2.5});
  EXPECT_EQ(nd::arange(1, 8, 3, DType::kInt64).to_vector<int64_t>(),
            std::vector<int64_t>({1, 4, 7}));
  nd::seed(3);
  const Array uniform = nd::uniform({4000}, 2, 4);
  EXPECT_NEAR(nd::mean(uniform).item().real(), 3, 0.05);
  const Array centred = nd::normal({4000}, 5, 2) - 5;
  EXPECT_NEAR(nd::mean(centred * centred).item().real(), 4, 0.3);
  nd::seed(3);
  expect_near(nd::uniform({4000}, 2, 4), uniform);
  expect_error([] { nd::array({1, 2, 3}, {2, 2}); }, "expected 4 elements");
  expect_error([] { nd::zeros({-1}); }, "-1");
}

TEST(Nd, ShortFormsCallTheirOperators) {
  const Array a = nd::reshape(nd::arange(0, 6), {2, -1});
  expect_values(nd::dot(a, nd::transpose(a)), {5, 14, 14, 50});
  expect_values(nd::sum(a), {15});
  expect_values(nd::mean(a, {0}), {1.5, 2.5, 3.5});
  expect_values(nd::argmax(a, 0), {1, 1, 1});
  expect_values(nd::slice_axis(a, 1, 1, 2), {1, 4});
  expect_values(nd::relu(a - 4), {0, 0, 0, 0, 0, 1});
  expect_near(nd::log(nd::sqrt(nd::exp(a))), a / 2);
  expect_near(nd::tanh(a), 2 * nd::sigmoid(2 * a) - 1);
  expect_near(nd::softmax(a, 0), nd::exp(a) / nd::sum(nd::exp(a), {0}));
  EXPECT_EQ(nd::cast(a, DType::kUInt8).dtype(), DType::kUInt8);
  EXPECT_EQ(nd::to_device(a, {DeviceKind::kCpu, 1}).device().id, 1);
  nd::assign(a, nd::array({1, 2, 3}));
  expect_values(a, {1, 2, 3, 1, 2, 3});
}

TEST(Nd, AttributesTakeValuesOrTheirSpellings) {
  const Array image = nd::reshape(nd::arange(0, 4), {1, 1, 2, 2});
  expect_values(nd::op("Pooling", {image}, {{"kernel", {1, 2}}, {"pool_type", "avg"}}), {0.5, 2.5});
  expect_values(nd::op("Pooling", {image}, {{"kernel", "(2, 1)"}}), {2, 3});
  EXPECT_EQ(nd::op("sum", {image}, {{"axis", {0}}, {"keepdims", true}}).rank(), 4);
  expect_values(nd::op("clip", {image}, {{"a_min", 0.1f}, {"a_max", size_t{2}}}), {0.1f, 1, 2, 2});
  EXPECT_EQ(call("split", {image}, {{"num_outputs", 2}, {"axis", 2}}).size(), 2);

  expect_error([&] { nd::op("split", {image}, {{"num_outputs", 2}, {"axis", 2}}); }, "got 2");
  expect_error([&] { nd::op("Pool", {image}); }, "no operator named Pool");
  expect_error([&] { nd::op("relu", {image}, {{"axis", 1}}); }, "no attribute axis");
  expect_error([&] { nd::op("Pooling", {image}, {{"kernel", {1.5, 2}}}); }, "tuple of integers");
  expect_error([&] { nd::op("Concat", {image, Array()}); }, "input 1 is missing");
}

TEST(Nd, PrintsLikeNestedLists) {
  EXPECT_EQ(printed(nd::array({1, -2.5, 30, 4}, {2, 1, 2})),
            "[[[   1, -2.5]],\n\n [[  30,    4]]] float32 (2, 1, 2)");
  EXPECT_EQ(printed(nd::arange(0, 1001, 1, DType::kInt32)),
            "[   0,    1,    2, ...,  998,  999, 1000] int32 (1001,)");
  EXPECT_EQ(printed(nd::array<uint64_t>({UINT64_MAX}, {})), "18446744073709551615 uint64 ()");
  EXPECT_EQ(printed(nd::zeros({2, 0})), "[] float32 (2, 0)");
  EXPECT_EQ(printed(Array()), "None");
}

TEST(Nd, LoadsSparseAndUnnamedArrays) {
  const auto indices = [](const std::vector<int64_t>& values) { return nd::array(values); };
  const std::string path = temporary("sparse.nd");
  save_arrays(
      path, {{{nd::array({5, 6}), StorageKind::kCsr, {2, 2}, {indices({0, 1, 2}), indices({1, 0})}},
              {nd::array({7, 8}, {1, 2}), StorageKind::kRowSparse, {2, 2}, {indices({1})}},
              {nd::zeros({0}), StorageKind::kCsr, {1, 2}, {indices({}), indices({})}}}});
  const NamedArrays arrays = nd::load(path);
  std::remove(path.c_str());
  expect_values(arrays.at("0"), {0, 5, 6, 0});
  expect_values(arrays.at("1"), {0, 0, 7, 8});
  expect_values(arrays.at("2"), {0, 0});
}

TEST(Nd, FactorisesOrSaysThatLapackIsMissing) {
  const Array matrix = nd::array({4, 2, 2, 10}, {2, 2});
  expect_values(nd::op("_linalg_potrf", {matrix}), {2, 0, 1, 3});
  const auto factorise = [] { return nd::op("_npi_eigvals", {nd::array({4}, {1, 1})}); };
  if (cpu::has_lapack()) {
    expect_values(factorise(), {4});
  } else {
    expect_error(factorise, "GLUEBALL_LAPACK=OFF");
  }
}

// ---- Training

// Takes steps on the loss w * w / 2, whose gradient is w, with a batch size of 2.
float after_steps(const Trainer::Optimizer& optimizer, int steps) {
  const Array weight = nd::array({1});
  Trainer trainer({weight}, optimizer);
  for (int i = 0; i < steps; ++i) {
    const Recording recording;
    backward(weight * weight);
    trainer.step(2);
  }
  return weight.to_vector<float>()[0];
}

TEST(Trainer, FollowsTheFormulas) {
  EXPECT_FLOAT_EQ(after_steps(Sgd{.learning_rate = 0.1, .weight_decay = 1}, 2), 0.64);
  EXPECT_FLOAT_EQ(after_steps(Sgd{.learning_rate = 0.1, .momentum = 0.5}, 2), 0.9 - 0.05 - 0.09);
  const double mean = (0.09 + 0.09) / (1 - 0.9 * 0.9);
  const double variance = (0.000999 + 0.00081) / (1 - 0.999 * 0.999);
  EXPECT_NEAR(after_steps(Adam{.learning_rate = 0.1}, 2), 0.9 - 0.1 * mean / std::sqrt(variance),
              1e-5);
}

TEST(Trainer, RefusesStaleGradientsAndChangesNothing) {
  const Array used = nd::array({1});
  const Array unused = nd::array({1});
  Trainer both({used, unused}, Sgd{});
  Trainer one({used}, Sgd{});
  {
    const Recording recording;
    backward(3 * used);
  }
  expect_error([&] { both.step(); }, "weight 1, float32 (1,), has had no gradient");
  expect_error([&] { one.step(0); }, "positive batch size");
  one.set_learning_rate(1);
  one.step();
  expect_error([&] { one.step(); }, "no gradient");
  expect_values(used, {-2});
  expect_error([&] { Trainer({used, used}, Sgd{}); }, "listed twice");
  expect_error([] { Trainer({nd::ones({1}, DType::kInt32)}, Sgd{}); }, "floating");
}

// ---- Models

Symbol classifier() {
  Symbol net = Symbol::variable("data");
  net = Symbol::apply("BatchNorm", "norm", {{"data", net}}, {{"eps", "0"}});
  net = Symbol::apply("FullyConnected", "fc", {{"data", net}}, {{"num_hidden", "2"}});
  return Symbol::apply("SoftmaxOutput", "softmax", {{"data", net}});
}

NamedArrays classifier_parameters() {
  return {{"arg:norm_gamma", nd::ones({3})},
          {"arg:norm_beta", nd::zeros({3})},
          {"aux:norm_moving_mean", nd::ones({3})},
          {"aux:norm_moving_var", nd::full({3}, 4)},
          {"fc_weight", random_floats({2, 3}, 1)},
          {"fc_bias", random_floats({2}, 2)},
          {"arg:spare", nd::ones({1})}};
}

Array expected_scores(const Array& x) {
  return nd::dot((x - 1) / 2, nd::transpose(random_floats({2, 3}, 1))) + random_floats({2}, 2);
}

TEST(Model, RunsFromManyThreadsWithManyShapes) {
  const Model model(classifier(), classifier_parameters());
  EXPECT_EQ(model.input_names(), std::vector<std::string>{"data"});
  EXPECT_EQ(model.output_names(), std::vector<std::string>{"softmax_output"});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&model, seed] {
      for (unsigned i = 0; i < 20; ++i) {
        const Array x = random_floats({1 + (seed + i) % 5, 3}, seed + i);
        expect_near(model(x), nd::softmax(expected_scores(x)));
      }
    });
  }
}

TEST(Model, RunsQuantizedFiles) {
  for (const char* name : {"/0.2.0/int8-calibrated", "/quantized-by-0.1.0/int8-dynamic"}) {
    const std::string prefix = std::string(GLUEBALL_FIXTURES) + name;
    const Model model = Model::load(prefix + "-symbol.json", prefix + "-0000.params");
    const Array result = model(Array::from_vector<float>({-1, 2}, {1, 2}));
    EXPECT_NEAR(result.to_vector<float>().at(0), 2, 0.06) << name;
    EXPECT_NEAR(result.to_vector<float>().at(1), 6, 0.06) << name;
  }
}

TEST(Model, GivesInnerOutputs) {
  const Model model(classifier(), classifier_parameters(), {.outputs = {"fc", "norm_output"}});
  const Array x = random_floats({2, 3}, 3);
  const ArrayList outputs = model.run({x});
  expect_near(outputs[0], expected_scores(x));
  expect_near(outputs[1], (x - 1) / 2);
  expect_error([&] { model(x); }, "2 outputs ('fc_output', 'norm_output')");
}

TEST(Model, TrainsAndIsSaved) {
  const Model model(classifier(), classifier_parameters(), {.inputs = {"softmax_label", "data"}});
  const Array x = nd::array({0, 1, 5, 2, 3, 9}, {2, 3});
  const Array labels = nd::array({1, 0});
  Trainer trainer(model.weights(), Sgd{.learning_rate = 0.5});
  EXPECT_EQ(model.weights().size(), 4);
  for (int step = 0; step < 100; ++step) {
    const Recording recording;
    backward(model.run({labels, x}));
    trainer.step(2);
  }
  expect_near(model.parameters().at("norm_moving_mean"), nd::array({1, 2, 7}));

  const std::string symbol = temporary("model-symbol.json");
  const std::string params = temporary("model-0000.params");
  model.save(symbol, params);
  EXPECT_TRUE(nd::load(params).contains("aux:norm_moving_var"));
  const Array chances = Model::load(symbol, params)(x);
  expect_near(chances, model.run({labels, x})[0]);
  expect_values(nd::argmax(chances, 1), {1, 0});
  expect_error([&] { Model::load(params, params); }, params);
  expect_error([&] { Model::load(symbol, params, {.outputs = {"x"}}); }, symbol);
  std::remove(symbol.c_str());
  std::remove(params.c_str());
  expect_error([&] { Model::load(symbol, params); }, symbol);
}

TEST(SymbolBinder, MakesArraysAndSharesThem) {
  const SymbolBinder binder(classifier());
  const auto find = [](const Executor& executor, std::string_view name) {
    return *std::ranges::find(executor.inputs(), name, &Executor::Input::name);
  };
  Executor large = binder.simple_bind({.known = {{"data", {Shape{4, 3}}}}});
  EXPECT_EQ(find(large, "softmax_label").value.shape(), Shape{4});
  EXPECT_FALSE(find(large, "fc_weight").gradient);
  Executor small = binder.reshape(large, {{"data", {Shape{1, 3}}}}, {.partial_shaping = true});
  EXPECT_TRUE(find(small, "fc_weight").value.is(find(large, "fc_weight").value));
  EXPECT_TRUE(find(small, "data").value.is_alias_of(find(large, "data").value));
  small.forward(false);
  EXPECT_EQ(small.outputs()[0].shape(), (Shape{1, 2}));
  expect_error([&] { binder.simple_bind({}); }, "the shape of 'data' does not follow");
}

TEST(Model, NamesWhatIsWrong) {
  const NamedArrays parameters = classifier_parameters();
  const auto make = [&](const ModelOptions& options) { Model(classifier(), parameters, options); };
  expect_error([&] { make({.inputs = {"image"}}); }, "no input named 'image'; it needs 'data'");
  expect_error([&] { make({.inputs = {"data", "data"}}); }, "listed twice");
  expect_error([&] { make({.inputs = {"softmax_label"}}); }, "needs 'data'");
  expect_error([&] { make({.outputs = {"fc2"}}); }, "no output named 'fc2'");
  expect_error([] { Model(classifier(), {{"0.weight", nd::ones({1})}}); }, "they have '0.weight'");
  expect_error([] { Model(Symbol(), {}); }, "no outputs");

  const Model model(classifier(), parameters);
  expect_error([&] { model(nd::ones({2, 4})); }, "norm");
  expect_error([&] { model(Array()); }, "'data' is missing");
  expect_error([&] { model.run({}); }, "('data'), but got 0");
  expect_near(model(nd::ones({1, 3})), nd::softmax(expected_scores(nd::ones({1, 3}))));
}

}  // namespace
}  // namespace glueball::testing

#include <set>

#include "arrays.h"
#include "core/buffer.h"
#include "glueball/compiled_function.h"
#include "plan/arena.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"
#include "primitives/reduce.h"
#include "primitives/write.h"
#include "trace/trace.h"

namespace {
thread_local int64_t heap_allocations = 0;
}

// Replaced for the whole test program, so that no allocation goes uncounted. The sanitizers need
// their own, so there only Buffers are counted.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace glueball::testing {
namespace {

// (images, weight, gamma, variance, dense weight) -> scores.
ArrayList network(Arrays in) {
  const Array scale = reshape(in[2] * rsqrt(square(in[3]) + 1), {8, 1, 1});
  const Array product = convolution(in[0], in[1], {{1, 1}, {1, 1}, {1, 1}});
  const Array features = relu(multiply_add(product, scale, scale * 0.5) + channels_last(in[0]));
  return {tanh(matmul(mean(features, {2, 3}), in[4])) * 2 + 1};
}

ArrayList network_inputs(int64_t batch = 2) {
  return {random_floats({batch, 8, 5, 5}, 1), as_parameter(random_floats({8, 8, 3, 3}, 2)),
          as_parameter(random_floats({8}, 3)), as_parameter(random_floats({8}, 4)),
          as_parameter(random_floats({8, 3}, 5))};
}

Array recorded(const CompiledFunction::Function& function, Arrays inputs) {
  const ModeScope recording(&Modes::recording, true);
  return function(inputs)[0];
}

TEST(Plan, AReplayAllocatesOnlyTheArraysThatItReturns) {
  const CompiledFunction compiled(network);
  const ArrayList inputs = network_inputs();
  for (int call = 0; call < 2; ++call) compiled(inputs);

  const int64_t buffers_before = Buffer::count_made();
  const int64_t heap_before = heap_allocations;
  const ArrayList outputs = compiled(inputs);
  EXPECT_EQ(heap_allocations - heap_before, 0);
  EXPECT_EQ(Buffer::count_made() - buffers_before, 1);
  expect_near(outputs[0], network(inputs)[0]);
}

TEST(Plan, AReplayedTrainingStepAllocatesOnlyItsResultAndGradients) {
  const CompiledFunction compiled(network);
  const ArrayList inputs = network_inputs();
  for (const Array& parameter : Arrays(inputs).subspan(1)) as_variable(parameter);
  const Array head = random_floats({2, 3}, 6);
  backward({recorded(std::cref(compiled), inputs)}, {head});

  const int64_t before = Buffer::count_made();
  backward({recorded(std::cref(compiled), inputs)}, {head});
  EXPECT_EQ(Buffer::count_made() - before, 1 + 4);
}

TEST(Plan, NormalisationResidualAndActivationJoinTheConvolution) {
  const CompiledFunction compiled([](Arrays in) -> ArrayList {
    const Array scale = reshape(in[2] * in[3], {8, 1, 1});
    return {relu(convolution(in[0], in[1], {{1, 1}, {1, 1}, {1, 1}}) * scale + 1 + in[0])};
  });
  ArrayList inputs = network_inputs();
  inputs[0] = channels_last(inputs[0]);
  compiled(inputs);
  EXPECT_EQ(compiled.statistics().steps, 1) << compiled.describe();
}

TEST(Plan, AChangedWeightIsSeenWithoutRecompiling) {
  const CompiledFunction compiled(network);
  const ArrayList inputs = network_inputs();
  compiled(inputs);
  for (const Array& parameter : Arrays(inputs).subspan(1)) {
    assign(alias(parameter, {1}, 1), scalar_like(3, parameter));
    expect_near(compiled(inputs)[0], network(inputs)[0]);
    assign(parameter, random_floats(parameter.shape(), 9));
    expect_near(compiled(inputs)[0], network(inputs)[0]);
  }
  EXPECT_EQ(compiled.statistics().compilations, 1);
}

TEST(Plan, SeveralForwardPassesMayPrecedeARepeatedBackward) {
  const CompiledFunction compiled(network);
  const ArrayList first = network_inputs(2);
  ArrayList second = first;
  second[0] = random_floats({3, 8, 5, 5}, 7);
  const Array weight = as_variable(first[1]);
  const Array expected =
      gradients({recorded(network, first), recorded(network, second)}, {weight})[0];

  const ArrayList heads = {recorded(std::cref(compiled), first),
                           recorded(std::cref(compiled), second)};
  expect_near(gradients(heads, {weight}, {}, {.retain_graph = true})[0], expected);
  expect_near(gradients(heads, {weight})[0], expected);
  EXPECT_THROW(backward(heads), Error);
}

TEST(Plan, GivesSecondDerivatives) {
  const CompiledFunction cube([](Arrays in) -> ArrayList { return {in[0] * in[0] * in[0]}; });
  const Array x = as_variable(floats({1, 2}, {2}));
  backward(gradients({recorded(std::cref(cube), {x})}, {x}, {}, {.create_graph = true}));
  expect_values(gradient_of(x), {6, 12});
}

// Equal nodes are found by hash, so a hash of the kind alone would make compiling quadratic.
TEST(Plan, SlicesOfOneArrayHashApart) {
  Tracer tracer;
  const Array x = tracer.add_input(Layout::row_major({1000}, DType::kFloat32), {});
  for (int64_t i = 0; i < 2000; ++i) slice_axis(x, 0, i / 2, i / 2 + 1);
  std::set<uint64_t> hashes;
  for (const Graph::Node& node : tracer.graph().nodes) hashes.insert(node.primitive->hash());
  EXPECT_EQ(hashes.size(), 1000U);
}

TEST(Plan, WritesStatesInTheDirectionThatAskedForIt) {
  const CompiledFunction compiled([](Arrays in) -> ArrayList {
    assign(in[1], in[1] + 1);
    return {on_backward(in[0] * 2, {in[2]}, {in[0]}, [](Arrays states, Arrays values) {
      assign(states[0], states[0] + values[0]);
    })};
  });
  const ArrayList inputs = {as_variable(floats({5}, {1})), floats({0}, {1}), floats({0}, {1})};
  const ArrayList heads = {recorded(std::cref(compiled), inputs),
                           recorded(std::cref(compiled), inputs)};
  expect_values(inputs[1], {2});
  expect_values(inputs[2], {0});
  backward(heads);
  expect_values(inputs[2], {10});
}

TEST(Plan, AFunctionThatReadsValuesRunsEagerly) {
  const CompiledFunction compiled([](Arrays in) -> ArrayList { return {in[0] * in[0].item()}; });
  expect_values(compiled({floats({3}, {1})})[0], {9});
  expect_values(compiled({floats({4}, {1})})[0], {16});
}

TEST(Plan, ALongChainIsDifferentiatedAndFreedWithoutRecursion) {
  const auto chain = [](Arrays in) -> ArrayList {
    Array x = in[0];
    for (int link = 0; link < 100'000; ++link) x = -x;
    return {x};
  };
  const Array x = as_variable(floats({3}, {1}));
  recorded(chain, {x});
  const CompiledFunction compiled(chain);
  backward({recorded(std::cref(compiled), {x})});
  expect_values(gradient_of(x), {1});
}

TEST(Arena, BlocksInUseTogetherNeverOverlap) {
  std::mt19937 generator(0);
  for (const int count : {50, 6000}) {
    std::vector<plan::Block> blocks(count);
    for (int step = 0; step < count; ++step) {
      blocks[step] = {64 * (1 + generator() % 20), step, step + static_cast<int>(generator() % 10)};
    }
    const plan::ArenaSize size = plan::place_blocks(blocks);
    EXPECT_GE(size.bytes, size.peak_live_bytes);
    for (int i = 0; i < count; ++i) {
      const plan::Block& a = blocks[i];
      ASSERT_LE(a.offset + a.bytes, size.bytes);
      for (int j = i + 1; j <= std::min(a.last_step, count - 1); ++j) {
        const plan::Block& b = blocks[j];
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

}  // namespace
}  // namespace glueball::testing

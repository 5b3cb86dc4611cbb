// A product, a softmax and a product become one step that never stores the scores. A backward pass
// reads the probabilities, so this is for inference.
#include <cmath>

#include "core/launch.h"
#include "core/specs/attention.h"
#include "core/specs/elementwise.h"
#include "core/specs/layers.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/products.h"
#include "primitives/views.h"

namespace glueball {

// Only the pass below makes this primitive, from products that have been checked.
template <>
struct Rules<spec::Attention> {
  static void infer(const spec::Attention& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major(
        {inputs[0].extent(0), inputs[0].extent(1), inputs[2].extent(2)}, inputs[0].dtype()));
  }

  static ArrayList decompose(const spec::Attention& spec, Arrays inputs) {
    const Array scores = matmul(inputs[0], swap_axes(inputs[1], 1, 2));
    return {matmul(softmax(scores, 2, spec.scale), inputs[2])};
  }
};

namespace plan {
namespace {

bool is_bare_product(const Graph::Node* node) {
  const auto* product = node != nullptr ? node->primitive->as<spec::MatMul>() : nullptr;
  return product != nullptr && product->epilogue == spec::Epilogue{};
}

// The node whose result only `reader` reads, as its first input.
const Graph::Node* feeder(const Rewriter& rewriter, const Graph::Node& reader) {
  const ValueId value = reader.inputs[0];
  return rewriter.sole_reader(value) == &reader ? rewriter.producer(value) : nullptr;
}

// The number by which a node multiplies its first input, if that is what it does.
std::optional<double> factor_of(const Rewriter& rewriter, const Graph::Node& node) {
  const auto* map = node.primitive->as<spec::Map>();
  if (map == nullptr || (map->op != ElementOp::kMultiply && map->op != ElementOp::kDivide) ||
      rewriter.layout(node.inputs[0]) != rewriter.layout(node.outputs[0])) {
    return std::nullopt;
  }
  const std::optional<Scalar> number = rewriter.scalar(node.inputs[1]);
  if (!number) return std::nullopt;
  return map->op == ElementOp::kMultiply ? number->real() : 1 / number->real();
}

bool fuse(Rewriter& rewriter, const Graph::Node& mix) {
  if (!is_bare_product(&mix) || rewriter.layout(mix.outputs[0]).rank() != 3) return false;
  const Graph::Node* weigh = feeder(rewriter, mix);
  const auto* softmax = weigh != nullptr ? weigh->primitive->as<spec::Softmax>() : nullptr;
  if (softmax == nullptr || softmax->axis != 2 || softmax->logarithm) return false;

  const Graph::Node* score = feeder(rewriter, *weigh);
  const std::optional<double> factor = score ? factor_of(rewriter, *score) : std::nullopt;
  if (factor) score = feeder(rewriter, *score);
  const spec::Attention attention = {static_cast<float>(softmax->scale * factor.value_or(1))};
  if (!is_bare_product(score) || !std::isnormal(attention.scale) || attention.scale < 0)
    return false;

  const ArrayList inputs = {rewriter.array(score->inputs[0]),
                            swap_axes(rewriter.array(score->inputs[1]), 1, 2),
                            rewriter.array(mix.inputs[1])};
  const Launch launch(inputs[0].device(), spec_number<spec::Attention>(), &attention, inputs,
                      {&rewriter.layout(mix.outputs[0]), 1});
  if (!launch.is_supported()) return false;
  rewriter.replace(mix.outputs[0], apply_one(attention, inputs));
  return true;
}

}  // namespace

void fuse_attention(Program& program) {
  const Graph& graph = program.graph;
  if (graph.values.empty() ||
      backend_for(graph.values[0].device).find_kernel(spec_number<spec::Attention>()) == nullptr) {
    return;
  }
  Rewriter rewriter(program);
  rewriter.rewrite([&](const Graph::Node& node) { return fuse(rewriter, node); });
}

}  // namespace plan
}  // namespace glueball

// Squeeze-and-excite multiplies an image by a factor for each channel. If a pointwise convolution
// follows, and its weight is much smaller than the image, the weight is multiplied instead.
#include "core/specs/products.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"

namespace glueball::plan {
namespace {

// The image and the factors of a convolution that gains by this.
std::optional<std::pair<ValueId, ValueId>> find_scaling(const Rewriter& rewriter,
                                                        const Graph::Node& node) {
  constexpr int64_t kLeastRatio = 8;  // since the weight then has to be packed on every run
  const auto* convolution = node.primitive->as<spec::Convolution>();
  if (convolution == nullptr || convolution->geometry.groups != 1) return std::nullopt;
  const Graph::Value& scaled = rewriter.graph().values[node.inputs[0]];
  const Graph::Node* multiply = rewriter.producer(node.inputs[0]);
  const Layout& weight = rewriter.layout(node.inputs[1]);
  Shape one_each(weight.rank(), 1);
  one_each[1] = weight.shape[1];
  if (!is_map(multiply, ElementOp::kMultiply) || rewriter.sole_reader(node.inputs[0]) == nullptr ||
      rewriter.stage(*multiply) != rewriter.stage(node) || !scaled.device.is_host() ||
      weight.dtype != DType::kFloat32 || weight.size() != weight.shape[0] * weight.shape[1] ||
      scaled.layout.size() < kLeastRatio * weight.size()) {
    return std::nullopt;
  }
  for (const size_t side : {0, 1}) {
    const ValueId image = multiply->inputs[side];
    const ValueId factors = multiply->inputs[1 - side];
    if (rewriter.layout(image) == scaled.layout && rewriter.layout(factors).shape == one_each) {
      return std::pair(image, factors);
    }
  }
  return std::nullopt;
}

}  // namespace

void fold_channel_scales(Program& program) {
  const std::vector<Graph::Node>& nodes = program.graph.nodes;
  if (!has_node<spec::Convolution>(program.graph)) return;
  Rewriter rewriter(program);
  const auto has_scaling = [&](const Graph::Node& node) { return find_scaling(rewriter, node); };
  if (std::none_of(nodes.begin(), nodes.end(), has_scaling)) return;
  rewriter.rewrite([&](const Graph::Node& node) {
    const auto scaling = find_scaling(rewriter, node);
    if (!scaling) return false;
    ArrayList inputs = rewriter.arrays(node.inputs);
    inputs[0] = rewriter.array(scaling->first);
    inputs[1] = row_major(inputs[1] * rewriter.array(scaling->second));
    rewriter.replace(node.outputs[0], apply_primitive(*node.primitive, inputs)[0]);
    return true;
  });
}

}  // namespace glueball::plan

// In MobileNet's blocks the wide images cost more to write and read than to compute. Where they
// would not stay in the cache, the three convolutions become one step that never stores them.
#include "core/specs/inverted_residual.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/products.h"

namespace glueball {

// Only the pass below makes this primitive, from convolutions that have been checked.
template <>
struct Rules<spec::InvertedResidual> {
  static void infer(const spec::InvertedResidual& spec, Arrays inputs, Layouts& outputs) {
    Shape shape = inputs[0].shape();
    size_t weight = 1;
    for (const spec::Convolution& stage : spec.stages) {
      shape = convolution_shape(shape, inputs[weight].shape(), stage.geometry);
      weight += 1 + stage.epilogue.input_count();
    }
    outputs.push_back(Layout::channels_last(shape, inputs[0].dtype()));
  }
};

namespace plan {
namespace {

const spec::Convolution* as_convolution(const Graph::Node* node) {
  return node ? node->primitive->as<spec::Convolution>() : nullptr;
}

bool is_at_most(const Ints& values, int64_t limit) {
  return std::all_of(values.begin(), values.end(), [limit](int64_t x) { return x <= limit; });
}

class BlockFinder {
 public:
  explicit BlockFinder(const Rewriter& rewriter) : rewriter_(rewriter) {}

  // The block that ends with this node, if there is one and it is worth fusing.
  std::optional<std::array<const Graph::Node*, 3>> ending_at(const Graph::Node& project) const {
    if (!is_pointwise(&project)) return std::nullopt;
    const Graph::Node* depthwise = feeder(project);
    if (!is_depthwise_3x3(depthwise)) return std::nullopt;
    const Graph::Node* expand = feeder(*depthwise);
    if (!is_pointwise(expand) || !is_worthwhile(*expand, project)) return std::nullopt;
    return std::array{expand, depthwise, &project};
  }

 private:
  const Shape& weight_shape(const Graph::Node& node) const {
    return rewriter_.layout(node.inputs[1]).shape;
  }

  // The convolution that makes this one's image, for it alone.
  const Graph::Node* feeder(const Graph::Node& node) const {
    const Graph::Node* producer = rewriter_.producer(node.inputs[0]);
    const spec::Convolution* convolution = as_convolution(producer);
    const bool is_private = convolution && !convolution->epilogue.has_residual &&
                            rewriter_.sole_reader(node.inputs[0]) == &node &&
                            rewriter_.stage(*producer) == rewriter_.stage(node);
    return is_private ? producer : nullptr;
  }

  bool is_pointwise(const Graph::Node* node) const {
    const spec::Convolution* convolution = as_convolution(node);
    if (convolution == nullptr) return false;
    const spec::ConvolutionGeometry& geometry = convolution->geometry;
    const Shape& weight = weight_shape(*node);
    return weight.size() == 4 && weight[1] > 0 && weight[2] * weight[3] == 1 &&
           geometry.groups == 1 && is_at_most(geometry.stride, 1) &&
           is_at_most(geometry.padding, 0);
  }

  bool is_depthwise_3x3(const Graph::Node* node) const {
    const spec::Convolution* convolution = as_convolution(node);
    if (convolution == nullptr) return false;
    const spec::ConvolutionGeometry& geometry = convolution->geometry;
    return weight_shape(*node) == Shape{geometry.groups, 1, 3, 3} &&
           is_at_most(geometry.stride, 2) && is_at_most(geometry.padding, 2) &&
           is_at_most(geometry.dilation, 1);
  }

  // Each line reads both pointwise weights again, so they must be small and the line long.
  bool is_worthwhile(const Graph::Node& expand, const Graph::Node& project) const {
    constexpr size_t kLeastWideBytes = 512 << 10;
    constexpr size_t kMostWeightBytes = 256 << 10;
    constexpr int64_t kLeastWidth = 12;
    const Graph::Value& wide = rewriter_.graph().values[expand.outputs[0]];
    return wide.layout.dtype == DType::kFloat32 && wide.layout.bytes() >= kLeastWideBytes &&
           rewriter_.layout(project.outputs[0]).shape.back() >= kLeastWidth &&
           rewriter_.layout(expand.inputs[1]).bytes() +
                   rewriter_.layout(project.inputs[1]).bytes() <=
               kMostWeightBytes;
  }

  const Rewriter& rewriter_;
};

}  // namespace

void fuse_inverted_residuals(Program& program) {
  Rewriter rewriter(program);
  const BlockFinder finder(rewriter);
  const std::vector<Graph::Node>& nodes = rewriter.graph().nodes;
  if (std::none_of(nodes.begin(), nodes.end(),
                   [&](const Graph::Node& node) { return finder.ending_at(node); })) {
    return;
  }

  // Where pointwise and depthwise convolutions alternate, blocks could overlap.
  std::vector<bool> ends_block(nodes.size());
  rewriter.rewrite([&](const Graph::Node& node) {
    const auto block = finder.ending_at(node);
    if (!block || ends_block[rewriter.position(*block->front())]) return false;

    spec::InvertedResidual fused;
    ValueIds inputs{block->front()->inputs[0]};
    for (size_t i = 0; i < block->size(); ++i) {
      const Graph::Node* stage = (*block)[i];
      fused.stages[i] = *as_convolution(stage);
      inputs.append(stage->inputs.begin() + 1, stage->inputs.end());
    }
    if (!rewriter.has_kernel(fused, inputs, node.outputs[0])) return false;
    ends_block[rewriter.position(node)] = true;
    rewriter.replace(node.outputs[0], apply_one(fused, rewriter.arrays(inputs)));
    return true;
  });
}

}  // namespace plan
}  // namespace glueball

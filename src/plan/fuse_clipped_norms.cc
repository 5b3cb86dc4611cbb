// The gradient of `clip(y)` is `select(clip(y) == y, gradient, 0)`. When `y` is a training
// BatchNorm's, the fused backward step finds it again from the data, so it is never stored.
#include <unordered_map>

#include "core/specs/clipped_norm.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/copies.h"

namespace glueball {

// Only the pass below makes these primitives, from steps that have been checked.
template <>
struct Rules<spec::ClippedNorm> {
  static void infer(const spec::ClippedNorm& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.push_back(inputs[0].layout());
  }
};

template <>
struct Rules<spec::ClippedNormGradient> {
  static void infer(const spec::ClippedNormGradient& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs = {inputs[1].layout(), inputs[4].layout(), inputs[5].layout()};
  }
};

namespace plan {
namespace {

using Node = Graph::Node;

struct Fusion {
  const Node* norm;
  spec::ClippedNorm spec;
  ValueId gradient = -1;  // of the clip's result
};

class ClippedNormFuser {
 public:
  explicit ClippedNormFuser(Program& program) : rewriter_(program) {}

  void run() {
    for (const Node& node : rewriter_.graph().nodes) {
      if (is_map(&node, ElementOp::kClip)) match(node);
    }
    if (!fusions_.empty()) rewriter_.rewrite([this](const Node& node) { return fuse(node); });
  }

 private:
  void match(const Node& clip) {
    const ValueId normalized = clip.inputs[0];
    const Node* norm = rewriter_.producer(normalized);
    const auto* plain = norm != nullptr ? norm->primitive->as<spec::BatchNorm>() : nullptr;
    const std::optional<Scalar> low = rewriter_.scalar(clip.inputs[1]);
    const std::optional<Scalar> high = rewriter_.scalar(clip.inputs[2]);
    if (plain == nullptr || plain->has_residual || plain->has_relu || !low || !high ||
        !(low->real() <= high->real()) || rewriter_.is_output(normalized) ||
        rewriter_.layout(clip.outputs[0]) != rewriter_.layout(normalized)) {
      return;
    }
    Fusion fusion{norm,
                  {*plain, static_cast<float>(low->real()), static_cast<float>(high->real())}};
    if (!rewriter_.has_kernel(fusion.spec, norm->inputs, normalized)) return;
    const auto readers = rewriter_.readers(normalized);
    if (readers.size() > 1) {
      const Node* backward = readers.size() == 2 ? follow_mask(*readers[1], clip, fusion) : nullptr;
      if (backward == nullptr) return;
      fusions_.emplace(backward, fusion);
    }
    fusions_.emplace(&clip, fusion);
  }

  // The norm's gradient step, if that is all that the comparison leads to.
  const Node* follow_mask(const Node& equal, const Node& clip, Fusion& fusion) const {
    if (!is_map(&equal, ElementOp::kEqual) ||
        equal.inputs != ValueIds{clip.outputs[0], clip.inputs[0]}) {
      return nullptr;
    }
    const Node* select = rewriter_.sole_reader(equal.outputs[0]);
    if (!is_map(select, ElementOp::kSelect) || select->inputs[0] != equal.outputs[0])
      return nullptr;
    const std::optional<Scalar> otherwise = rewriter_.scalar(select->inputs[2]);
    const Node* backward = rewriter_.sole_reader(select->outputs[0]);
    if (!otherwise || otherwise->real() != 0 || backward == nullptr) return nullptr;
    ValueIds inputs = {select->outputs[0]};
    inputs.append(fusion.norm->inputs.begin(), fusion.norm->inputs.end());
    const auto* spec = backward->primitive->as<spec::BatchNormGradient>();
    fusion.gradient = select->inputs[1];
    return spec != nullptr && spec->norm == fusion.spec.norm && backward->inputs == inputs
               ? backward
               : nullptr;
  }

  bool fuse(const Node& node) {
    const auto found = fusions_.find(&node);
    if (found == fusions_.end()) return false;
    const auto& [norm, spec, gradient] = found->second;
    ArrayList inputs = rewriter_.arrays(norm->inputs);
    if (is_map(&node, ElementOp::kClip)) {
      rewriter_.replace(node.outputs[0], apply_one(spec, inputs));
      return true;
    }
    const Layout& layout = rewriter_.layout(norm->outputs[0]);
    const Array incoming = broadcast_to(rewriter_.array(gradient), layout.shape);
    inputs.insert(inputs.begin(), with_strides_of(incoming, layout));
    const ArrayList results = apply_all(spec::ClippedNormGradient{spec}, inputs);
    for (size_t i = 0; i < results.size(); ++i) rewriter_.replace(node.outputs[i], results[i]);
    return true;
  }

  Rewriter rewriter_;
  std::unordered_map<const Node*, Fusion> fusions_;  // by the clip, and by the norm's gradient
};

}  // namespace

void fuse_clipped_norms(Program& program) {
  if (has_node<spec::BatchNorm>(program.graph)) ClippedNormFuser(program).run();
}

}  // namespace plan
}  // namespace glueball

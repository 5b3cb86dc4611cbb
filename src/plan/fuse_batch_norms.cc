// Without a residual, the fused backward step finds the ReLU's mask from the data again, so nothing
// more than the data has to be kept for it.
#include <unordered_map>

#include "core/specs/elementwise.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/copies.h"
#include "primitives/normalization.h"

namespace glueball::plan {
namespace {

struct Fusion {
  const Graph::Node* norm;
  spec::BatchNorm spec;
  ValueId residual = -1;
};

class BatchNormFuser {
 public:
  explicit BatchNormFuser(Program& program) : rewriter_(program) {}

  void run() {
    for (const Graph::Node& node : rewriter_.graph().nodes) {
      if (node.primitive->as<spec::BatchNorm>() != nullptr) match(node);
    }
    if (fusions_.empty()) return;
    rewriter_.rewrite([this](const Graph::Node& node) {
      return fuse_forward(node) || fuse_backward(node) || take_fused_gradients(node);
    });
  }

 private:
  // Of two norms that are added, the later takes the addition.
  void match(const Graph::Node& norm) {
    Fusion fusion = {&norm, *norm.primitive->as<spec::BatchNorm>()};
    if (fusion.spec.has_residual || fusion.spec.has_relu) return;
    ValueId end = norm.outputs[0];
    const Layout& layout = rewriter_.layout(end);
    const auto next_if = [&](ElementOp op) {
      const Graph::Node* next = rewriter_.sole_reader(end);
      const bool fits = is_map(next, op) && rewriter_.stage(*next) == rewriter_.stage(norm) &&
                        rewriter_.layout(next->inputs.front()) == layout &&
                        rewriter_.layout(next->inputs.back()) == layout &&
                        rewriter_.layout(next->outputs[0]) == layout;
      return fits ? next : nullptr;
    };
    if (const Graph::Node* add = next_if(ElementOp::kAdd)) {
      fusion.spec.has_residual = true;
      fusion.residual = add->inputs[add->inputs[0] == end ? 1 : 0];
      end = add->outputs[0];
    }
    if (const Graph::Node* relu = next_if(ElementOp::kRelu)) {
      fusion.spec.has_relu = true;
      end = relu->outputs[0];
    }
    if (end != norm.outputs[0]) fusions_.insert_or_assign(end, fusion);
  }

  const Fusion* fusion_that_gives(ValueId value) const {
    const auto entry = fusions_.find(value);
    return entry == fusions_.end() ? nullptr : &entry->second;
  }

  bool fuse_forward(const Graph::Node& node) {
    const Fusion* fusion = fusion_that_gives(node.outputs[0]);
    if (fusion == nullptr) return false;
    ArrayList inputs = rewriter_.arrays(fusion->norm->inputs);
    if (fusion->spec.has_residual) inputs.push_back(rewriter_.array(fusion->residual));
    rewriter_.replace(node.outputs[0], apply_batch_norm(fusion->spec, inputs));
    return true;
  }

  // The node that takes `gradient` back through the fusion's norm.
  const Graph::Node* gradient_node(const Fusion& fusion, ValueId gradient) const {
    const spec::BatchNormGradient plain = {*fusion.norm->primitive->as<spec::BatchNorm>()};
    ValueIds inputs = {gradient};
    inputs.append(fusion.norm->inputs.begin(), fusion.norm->inputs.end());
    for (const Graph::Node* reader : rewriter_.readers(gradient)) {
      const auto* spec = reader->primitive->as<spec::BatchNormGradient>();
      if (spec != nullptr && *spec == plain && reader->inputs == inputs) return reader;
    }
    return nullptr;
  }

  // The fused step takes the place of the ReLU's gradient, which a residual may need sooner than
  // the norm's.
  bool fuse_backward(const Graph::Node& node) {
    if (!is_map(&node, ElementOp::kReluGradient)) return false;
    const Fusion* fusion = fusion_that_gives(node.inputs[1]);
    if (fusion == nullptr || !fusion->spec.has_relu) return false;
    const ValueId masked = node.outputs[0];
    const Graph::Node* gradient = gradient_node(*fusion, masked);
    const spec::BatchNormGradient spec = {fusion->spec};
    if (gradient == nullptr || (!spec.reads_output() && rewriter_.sole_reader(masked) == nullptr)) {
      return false;
    }
    const Layout& layout = rewriter_.layout(masked);
    ArrayList inputs = rewriter_.arrays(fusion->norm->inputs);
    const Array incoming = broadcast_to(rewriter_.array(node.inputs[0]), layout.shape);
    inputs.insert(inputs.begin(), with_strides_of(incoming, layout));
    if (spec.reads_output()) inputs.push_back(rewriter_.array(node.inputs[1]));
    const ArrayList& results = gradients_[gradient] = apply_batch_norm_gradient(spec, inputs);
    if (spec.reads_output()) rewriter_.replace(masked, results[3]);
    return true;
  }

  bool take_fused_gradients(const Graph::Node& node) {
    const auto entry = gradients_.find(&node);
    if (entry == gradients_.end()) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      rewriter_.replace(node.outputs[i], entry->second[i]);
    }
    return true;
  }

  Rewriter rewriter_;
  std::unordered_map<ValueId, Fusion> fusions_;  // by their results
  std::unordered_map<const Graph::Node*, ArrayList> gradients_;
};

}  // namespace

void fuse_batch_norms(Program& program) { BatchNormFuser(program).run(); }

}  // namespace glueball::plan

// On a CPU, a cast between float32 and bfloat16 joins the step that makes its value, or the one
// that reads it. No bit of any result changes. Products take in their casts with their epilogues.
#include <algorithm>
#include <vector>

#include "core/specs/layers.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"

namespace glueball {
namespace {

// Its second output is the first in bfloat16.
struct LayerNormWithCast : spec::LayerNorm {
  bool operator==(const LayerNormWithCast&) const = default;
};

}  // namespace

template <>
struct Rules<LayerNormWithCast> {
  static void infer(const LayerNormWithCast& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.resize(2, inputs[0].layout());
    outputs[1].dtype = DType::kBFloat16;
  }

  static std::string describe(const LayerNormWithCast& /*spec*/) { return "layer_norm+cast"; }
};

namespace plan {
namespace {

using Node = Graph::Node;

Layout with_dtype(Layout layout, DType dtype) {
  layout.dtype = dtype;
  return layout;
}

class CastFuser {
 public:
  explicit CastFuser(Rewriter& rewriter)
      : rewriter_(rewriter), is_taken_(rewriter.graph().nodes.size()) {}

  bool rewrite(const Node& node) {
    if (is_taken_[rewriter_.position(node)]) return true;
    const ValueId output = node.outputs[0];
    if (rewriter_.stage(node) == Stage::kPrologue || layout(output).size() == 0 ||
        !rewriter_.graph().values[output].device.is_host()) {
      return false;
    }
    if (node.primitive->as<CopyAs>() != nullptr) return fuse_copy(node);
    if (!is_float32(node)) return false;
    if (const auto* norm = node.primitive->as<spec::LayerNorm>()) return fuse_norm(node, *norm);
    if (const auto* chain = node.primitive->as<spec::FusedMap>()) return fuse_chain(node, *chain);
    if (const auto* map = node.primitive->as<spec::Map>()) {
      return fuse_chain(node, as_fused(*map));
    }
    return false;
  }

 private:
  const Layout& layout(ValueId value) const { return rewriter_.layout(value); }

  bool is_float32(const Node& node) const {
    const auto is_wide = [&](ValueId value) { return layout(value).dtype == DType::kFloat32; };
    return is_wide(node.outputs[0]) && std::all_of(node.inputs.begin(), node.inputs.end(), is_wide);
  }

  // Whether `node` changes only the precision, and is free to join `step`.
  bool is_cast(const Node* node, const Node& step) const {
    if (node == nullptr || node->primitive->as<CopyAs>() == nullptr ||
        is_taken_[rewriter_.position(*node)] || rewriter_.stage(*node) != rewriter_.stage(step)) {
      return false;
    }
    const Layout& from = layout(node->inputs[0]);
    const Layout& to = layout(node->outputs[0]);
    const bool widens = from.dtype == DType::kBFloat16 && to.dtype == DType::kFloat32;
    const bool narrows = from.dtype == DType::kFloat32 && to.dtype == DType::kBFloat16;
    return (widens || narrows) && to.has_strides_of(from) &&
           rewriter_.graph().values[node->inputs[0]].device.is_host();
  }

  // The cast that alone reads all of the step's result, perhaps through views.
  const Node* cast_after(const Node& step) const {
    const Node* next = rewriter_.sole_reader(step.outputs[0]);
    while (next != nullptr && next->primitive->is_view()) {
      const View view = next->primitive->view(layout(next->inputs[0]));
      if (view.offset != 0 || !view.layout.is_dense() ||
          view.layout.size() != layout(step.outputs[0]).size()) {
        return nullptr;
      }
      next = rewriter_.sole_reader(next->outputs[0]);
    }
    return is_cast(next, step) ? next : nullptr;
  }

  // An input as it was before a cast that nothing else needs, if there is one.
  Array before_cast(const Node& step, ValueId input) const {
    int64_t offset = 0;
    for (ValueId value = input; rewriter_.sole_reader(value) != nullptr;) {
      const Node* maker = rewriter_.producer(value);
      if (is_cast(maker, step)) {
        const Array source = rewriter_.array(maker->inputs[0]);
        return reinterpret(source, with_dtype(layout(input), source.dtype()), offset);
      }
      if (maker == nullptr || !maker->primitive->is_view()) break;
      value = maker->inputs[0];
      offset += maker->primitive->view(layout(value)).offset;
    }
    return {};
  }

  void take(const Node& cast, const Array& result) {
    is_taken_[rewriter_.position(cast)] = true;
    rewriter_.replace(cast.outputs[0], reinterpret(result, layout(cast.outputs[0])));
  }

  // A copy takes only one cast, since two might round on purpose.
  bool fuse_copy(const Node& copy) {
    const ValueId input = copy.inputs[0];
    const Layout& result = layout(copy.outputs[0]);
    if (layout(input).dtype != result.dtype || !rewriter_.graph().values[input].device.is_host()) {
      return false;
    }
    if (const Node* cast = cast_after(copy)) {
      const DType dtype = layout(cast->outputs[0]).dtype;
      take(*cast, copy_as(rewriter_.array(input), with_dtype(result, dtype)));
      return false;
    }
    const Array source = before_cast(copy, input);
    if (source) rewriter_.replace(copy.outputs[0], copy_as(source, result));
    return static_cast<bool>(source);
  }

  // A residual sum often needs the float32 result too.
  bool fuse_norm(const Node& node, const spec::LayerNorm& norm) {
    for (const Node* reader : rewriter_.readers(node.outputs[0])) {
      if (!is_cast(reader, node)) continue;
      const ArrayList results = apply_all(LayerNormWithCast{norm}, rewriter_.arrays(node.inputs));
      rewriter_.replace(node.outputs[0], results[0]);
      take(*reader, results[1]);
      return true;
    }
    return false;
  }

  bool fuse_chain(const Node& node, const spec::FusedMap& chain) {
    const Node* cast = node.outputs.size() == 1 ? cast_after(node) : nullptr;
    bool has_casts = cast != nullptr;
    ArrayList inputs;
    for (const ValueId input : node.inputs) {
      const Array source = before_cast(node, input);
      has_casts |= static_cast<bool>(source);
      inputs.push_back(source ? source : rewriter_.array(input));
    }
    if (!has_casts) return false;
    const Layout& result = layout(node.outputs[0]);
    if (cast != nullptr) {
      take(*cast, fused_map(chain, inputs, with_dtype(result, DType::kBFloat16))[0]);
      return false;
    }
    const ArrayList outputs = fused_map(chain, inputs, result);
    for (size_t i = 0; i < outputs.size(); ++i) rewriter_.replace(node.outputs[i], outputs[i]);
    return true;
  }

  Rewriter& rewriter_;
  std::vector<bool> is_taken_;
};

}  // namespace

void fuse_casts(Program& program) {
  const std::vector<Graph::Value>& values = program.graph.values;
  const auto is_narrow = [](const Graph::Value& value) {
    return value.layout.dtype == DType::kBFloat16;
  };
  if (std::none_of(values.begin(), values.end(), is_narrow)) return;
  Rewriter rewriter(program);
  CastFuser fuser(rewriter);
  rewriter.rewrite([&](const Node& node) { return fuser.rewrite(node); });
}

}  // namespace plan
}  // namespace glueball

// MXNet has no operator that dequantizes with a step for each channel, so files spell such a weight
// as a cast and a multiplication. This turns those into the `dequantize` that other passes look
// for.
#include <algorithm>
#include <utility>

#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/quantization.h"

namespace glueball::plan {
namespace {

// The int8 array that the value is a cast of.
std::optional<ValueId> codes_cast_to(const Rewriter& rewriter, ValueId value) {
  const Graph::Node* cast = rewriter.producer(value);
  if (cast == nullptr || cast->primitive->as<CopyAs>() == nullptr) return std::nullopt;
  Layout widened = rewriter.layout(cast->inputs[0]);
  if (std::exchange(widened.dtype, DType::kFloat32) != DType::kInt8) return std::nullopt;
  return widened == rewriter.layout(value) ? std::optional(cast->inputs[0]) : std::nullopt;
}

}  // namespace

void find_coded_weights(Program& program) {
  const auto is_int8 = [](const Graph::Value& x) { return x.layout.dtype == DType::kInt8; };
  if (std::ranges::none_of(program.graph.values, is_int8)) return;
  Rewriter rewriter(program);
  rewriter.rewrite([&](const Graph::Node& node) {
    const auto* map = node.primitive->as<spec::Map>();
    if (map == nullptr || map->op != ElementOp::kMultiply) return false;
    const Layout& weight = rewriter.layout(node.outputs[0]);
    const std::optional<ValueId> codes = codes_cast_to(rewriter, node.inputs[0]);
    if (!codes || weight.rank() < 2 || rewriter.layout(node.inputs[0]) != weight ||
        rewriter.layout(node.inputs[1]).size() > weight.shape[0]) {
      return false;
    }
    rewriter.replace(node.outputs[0],
                     dequantize(rewriter.array(*codes), rewriter.array(node.inputs[1])));
    return true;
  });
}

}  // namespace glueball::plan

#include "symbol/quantization/upgrade.h"

#include <algorithm>

#include "core/check.h"
#include "ops/quantized/codes.h"
#include "symbol/rewriter.h"

namespace glueball {
namespace {

// MXNet never puts one straight after the other, and `with_roundings` does not state `out_type`.
bool ends_old_rounding(const NodePointer& node) {
  constexpr std::string_view kSuffix = "dequantize";
  if (!node->name.ends_with(kSuffix) || !is_call_of(*node, "_contrib_dequantize")) return false;
  const SymbolNode& first = *node->inputs[0].node;
  return node->attributes.contains("out_type") && is_call_of(first, "_contrib_quantize_v2") &&
         first.name == node->name.substr(0, node->name.size() - kSuffix.size()) + "quantize";
}

TextAttributes upgraded_settings(const SymbolNode& quantize) {
  const Attributes old = quantize.operation->attributes();
  const Calibration calibration(old);
  if (!calibration) return {{"out_type", "int8"}};
  const auto& out_type = old.get<std::string>("out_type");
  const bool is_unsigned = out_type != "int8" && calibration.low >= 0;
  const double levels = levels_of(is_unsigned ? DType::kUInt8 : DType::kInt8);
  const auto widened = [&](double end) { return text("{:.9g}", end * levels / (levels - 0.5)); };
  return {{"out_type", out_type},
          {"min_calib_range", widened(calibration.low)},
          {"max_calib_range", widened(calibration.high)}};
}

}  // namespace

Symbol with_upgraded_roundings(const Symbol& symbol) {
  if (std::ranges::none_of(sorted_nodes(symbol), ends_old_rounding)) return symbol;
  SymbolRewriter rewriter(symbol);
  return rewriter.rewrite([&](const NodePointer& node) {
    if (!ends_old_rounding(node)) return false;
    const SymbolNode& first = *node->inputs[0].node;
    const SymbolValue codes = add_node("_contrib_quantize_v2", first.name,
                                       rewriter.values(first.inputs), upgraded_settings(first));
    rewriter.replace(
        {node}, add_node("_contrib_dequantize", node->name, all_outputs(codes.node).outputs()));
    return true;
  });
}

}  // namespace glueball

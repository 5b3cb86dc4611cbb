// The `_sg_mkldnn_*` operators, which MXNet saves after `optimize_for` or quantization. Each holds
// the float32 graph that it replaced, whose variables are its first inputs. That graph is what
// runs, so it is fused as any other is. If the node is quantized, it runs on the numbers that the
// codes stand for, and the ranges of those codes are the last inputs.
#include <algorithm>
#include <array>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/mixed_precision.h"
#include "ops/quantized/codes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/quantization.h"
#include "primitives/reduce.h"
#include "symbol/quantization/placement.h"

namespace glueball {
namespace {

enum class Kind : uint8_t { kConvolution, kFullyConnected, kAttention };

class Settings {
 public:
  Settings(std::string_view op, const TextAttributes& attributes) : attributes_(attributes) {
    // Those that are not read only repeat what the graph says.
    constexpr std::string_view kKnown[] = {
        "quantized",    "min_calib_range",    "max_calib_range",   "channel_wise_quantize",
        "with_bn",      "with_act",           "with_relu",         "with_sum",
        "with_eltwise", "with_postsum_act",   "with_postsum_relu", "heads",
        "num_args",     "enable_float_output"};
    for (const auto& [key, value] : attributes) {
      require(is_annotation(key) || std::ranges::count(kKnown, key) > 0, "{} has no attribute '{}'",
              op, key);
    }
  }

  bool flag(const char* key) const { return get<bool>(key, ArgumentType::kBool).value_or(false); }
  std::optional<double> number(const char* key) const {
    return get<double>(key, ArgumentType::kFloat);
  }

 private:
  template <class T>
  std::optional<T> get(const char* key, ArgumentType type) const {
    const auto found = attributes_.find(key);
    if (found == attributes_.end()) return std::nullopt;
    const Argument value =
        Parameter{.name = key, .type = type, .accepts_none = true}.parse(found->second);
    return value.index() == 0 ? std::nullopt : std::optional(std::get<T>(value));
  }

  const TextAttributes& attributes_;
};

// MXNet gives uint8 after these, and readers in the file count on that.
bool gives_unsigned_codes(const SymbolNode& last) {
  if (is_call_of(last, "Activation")) {
    const auto& kind = last.operation->attributes().get<std::string>("act_type");
    return kind == "relu" || kind == "sigmoid" || kind == "softrelu";
  }
  if (is_call_of(last, "clip")) return clips_to_unsigned(last);
  return std::ranges::any_of(std::array{"relu", "square", "sqrt", "exp", "abs"},
                             [&](const char* op) { return is_call_of(last, op); });
}

class FusedLayer {
 public:
  FusedLayer(Kind kind, const Settings& settings, const Symbol& symbol)
      : graph_(symbol),
        function_(symbol),
        is_quantized_(settings.flag("quantized")),
        gives_codes_(is_quantized_ && !settings.flag("enable_float_output")),
        calibration_(settings.number("min_calib_range"), settings.number("max_calib_range")),
        has_weight_(kind != Kind::kAttention) {
    require(symbol.size() == 1 && !graph_.steps.empty(), "expected a subgraph with one result");
    require(array_count() >= (has_weight_ ? 2 : 1), "the subgraph has too few inputs");
    if (!is_quantized_) return;
    rounds_weight_ = kind == Kind::kConvolution ||
                     (kind == Kind::kFullyConnected && settings.flag("channel_wise_quantize"));
    for (size_t i = 0; i < (rounds_weight_ ? 1 : array_count()); ++i) coded_.push_back(i);
    if (kind == Kind::kConvolution && settings.flag("with_sum")) {
      coded_.push_back(array_count() - 1);
    }
    output_dtype_ = !gives_codes_                                     ? DType::kFloat32
                    : !calibration_                                   ? DType::kInt32
                    : gives_unsigned_codes(*graph_.steps.back().node) ? DType::kUInt8
                                                                      : DType::kInt8;
  }

  size_t array_count() const { return graph_.variables.size(); }
  size_t input_count() const { return array_count() + 2 * coded_.size(); }
  int output_count() const { return gives_codes_ ? 3 : 1; }

  ArrayList run(Arrays inputs) const {
    const ModeScope inferring(&Modes::training, false);
    if (!is_quantized_) return function_(inputs);
    const WithoutMixedPrecision as_written;
    ArrayList arrays = Arrays(inputs.first(array_count())).to_list();
    std::vector<Coded> operands;
    for (const size_t array : coded_) {
      const size_t ends = array_count() + 2 * operands.size();
      operands.push_back(Coded::given(arrays[array], inputs[ends], inputs[ends + 1]));
      arrays[array] = operands.back().real();
    }
    // The other factor of the product. Attention multiplies its projections by themselves.
    Coded other = operands[std::min<size_t>(1, operands.size() - 1)];
    if (rounds_weight_) other = round_weight(arrays);

    const Array real = function_(arrays)[0];
    if (!gives_codes_) return {real};
    if (calibration_) {
      return Coded::nearest(real, calibration_.range(real.device()), output_dtype_).outputs();
    }
    const Array unit = operands[0].step() * other.step();
    return sums_of_products(rounded_to_int32(select(unit, real / unit, 0)), operands[0], other)
        .outputs();
  }

  void infer(Inference& inference, bool with_shapes) const {
    const auto arrays = inference.inputs.first(array_count());
    std::vector<PartialArray> known(arrays.begin(), arrays.end());
    for (const size_t array : coded_) known[array].dtype = DType::kFloat32;
    const std::vector<PartialArray> values =
        infer_values(graph_, std::move(known), {.shapes = with_shapes, .dtypes = !with_shapes});
    const auto learn = [](PartialArray& into, const PartialArray& news, bool is_coded) {
      if (news.shape) into.refine(*news.shape);
      if (!into.dtype && !is_coded) into.dtype = news.dtype;
    };
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool is_coded = std::ranges::count(coded_, i) > 0;
      learn(arrays[i], values[graph_.variables[i].value], is_coded);
      if (is_coded && i > 0 && has_weight_ && !rounds_weight_) arrays[i].refine(DType::kInt8);
    }
    learn(inference.outputs[0], values[graph_.outputs[0]], is_quantized_);
    if (is_quantized_) inference.outputs[0].dtype = output_dtype_;
    for (const auto refine : {refine_range_shapes, refine_range_dtypes}) {
      refine(inference.inputs, 2 * coded_.size());
      refine(inference.outputs, output_count() - 1);
    }
  }

 private:
  // What a BatchNorm in the graph multiplies each channel by. Null if there is none.
  Array normalization_factors(Arrays arrays) const {
    const auto step = std::ranges::find_if(
        graph_.steps, [](const auto& each) { return is_call_of(*each.node, "BatchNorm"); });
    if (step == graph_.steps.end()) return {};
    const auto input = [&](size_t slot) {
      const auto variable =
          std::ranges::find(graph_.variables, step->inputs[slot], &FlatGraph::Variable::value);
      require(variable != graph_.variables.end(), "expected variables as BatchNorm's parameters");
      return stop_gradient(arrays[variable - graph_.variables.begin()]);
    };
    const Attributes settings = step->operation->attributes();
    const Array spread = rsqrt(input(4) + settings.get<double>("eps"));
    return settings.get<bool>("fix_gamma") ? spread : input(1) * spread;
  }

  // The file has it in float32. The codes are MXNet's, so they are those of the weight with any
  // BatchNorm folded in; their step takes that out again, since the graph will apply it.
  Coded round_weight(ArrayList& arrays) const {
    Array weight = stop_gradient(arrays[1]);
    require(weight.dtype() == DType::kFloat32 && weight.rank() > 1,
            "expected a float32 weight of at least two axes, got {}", weight);
    Array factors = normalization_factors(arrays);
    if (factors) {
      factors = along_axis(factors, 0, weight.rank());
      weight = weight * factors;
    }
    const int first_shared_axis = output_dtype_ == DType::kInt32 ? 0 : 1;
    const Array magnitude =
        reduce(Reduction::kMax, abs(weight), axis_range(first_shared_axis, weight.rank()), true);
    const Array codes =
        quantize(weight, scale_for(magnitude, levels_of(DType::kInt8)), DType::kInt8);
    const Array step = step_for(magnitude, DType::kInt8);
    arrays[1] = dequantize(codes, factors ? select(factors, step / factors, 0) : step);
    return {codes, RealRange::symmetric(RealRange::of(magnitude).high)};
  }

  FlatGraph graph_;
  SymbolFunction function_;
  bool is_quantized_;
  bool gives_codes_;
  Calibration calibration_;
  bool has_weight_;
  bool rounds_weight_ = false;
  std::vector<size_t> coded_;  // the inputs that are codes, in the order of their ranges
  DType output_dtype_ = DType::kFloat32;
};

void define_fused(const std::string& name, Kind kind) {
  define_operator_factory(
      name, [=](const TextAttributes& attributes, const std::vector<Symbol>& graphs) {
        require(graphs.size() == 1, "{} needs 1 subgraph, but has {}", name, graphs.size());
        const auto layer =
            std::make_shared<const FusedLayer>(kind, Settings(name, attributes), graphs[0]);
        auto op = std::make_shared<Operator>();
        op->name = name;
        const std::vector<bool> is_auxiliary = graphs[0].auxiliary_flags();
        const std::vector<bool> is_weight = graphs[0].weight_flags();
        for (size_t i = 0; i < layer->input_count(); ++i) {
          const bool is_array = i < layer->array_count();
          op->parameters.push_back({.name = is_array && is_weight[i] ? "weight" : text("arg{}", i),
                                    .type = ArgumentType::kArray,
                                    .is_auxiliary = is_array && is_auxiliary[i]});
        }
        op->count_outputs = [layer](const Attributes&) { return layer->output_count(); };
        op->output_names = {"output", "min_output", "max_output"};
        if (kind == Kind::kConvolution) op->output_names = {"output", "output_min", "output_max"};
        op->numpy_semantics = true;  // the subgraph's operators have already chosen their shapes
        op->infer_shapes = [layer](Inference& inference) { layer->infer(inference, true); };
        op->infer_dtypes = [layer](Inference& inference) { layer->infer(inference, false); };
        op->body = [layer](Arguments arguments) {
          ArrayList inputs;
          for (const Argument* argument : arguments) inputs.push_back(std::get<Array>(*argument));
          return layer->run(inputs);
        };
        return op;
      });
}

[[maybe_unused]] const bool kAreDefined = [] {
  define_fused("_sg_mkldnn_conv", Kind::kConvolution);
  define_fused("_sg_mkldnn_fully_connected", Kind::kFullyConnected);
  define_fused("_sg_mkldnn_selfatt_qk", Kind::kAttention);
  define_fused("_sg_mkldnn_selfatt_valatt", Kind::kAttention);
  return true;
}();

}  // namespace
}  // namespace glueball

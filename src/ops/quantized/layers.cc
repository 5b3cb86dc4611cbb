// Layers that take and give codes. Their inputs are the arrays, and then the range of each.
#include <algorithm>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/mixed_precision.h"
#include "ops/quantized/codes.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/quantization.h"

namespace glueball {
namespace {

using In = const Array&;
using Bound = std::optional<double>;
using Word = const std::string&;
using OptionalWord = const std::optional<std::string>&;

template <class T>
Argument or_none(const std::optional<T>& setting) {
  return setting ? Argument(*setting) : Argument();
}

// The operator that a quantized one stands for.
ArrayList call_in_float32(std::string_view name, Arrays inputs, const NamedAttributes& settings) {
  const WithoutMixedPrecision as_written;
  const ModeScope inferring(&Modes::training, false);
  return call(name, inputs, settings);
}

// ---- Products

struct ProductOperands {
  ProductOperands(In data_codes, In weight_codes, In bias_codes, Arrays ends, bool no_bias)
      : data(Coded::given(data_codes, ends[0], ends[1])),
        weight(Coded::given(weight_codes, ends[2], ends[3])) {
    require_given_if(!no_bias, "no_bias=False", "bias", bias_codes);
    if (no_bias) return;
    require(ends[4] && ends[5], "a bias needs min_bias and max_bias");
    require_operand("bias", bias_codes, {weight_codes.extent(0)}, DType::kInt8);
    const Array unit = data.step() * weight.step();
    bias_in_units = select(unit, Coded::given(bias_codes, ends[4], ends[5]).real() / unit, 0);
  }

  Coded data, weight;
  Array bias_in_units;  // of the sums
};

// Without a bias, positional inputs arrive one place early.
ProductOperands product_operands(Arrays inputs, bool no_bias) {
  ArrayList given;
  for (const Array& input : inputs) {
    if (input) given.push_back(input);
  }
  const size_t expected = no_bias ? 6 : 9;
  require(given.size() == expected, "expected {} inputs with no_bias={}, got {}", expected, no_bias,
          given.size());
  require(given[1].rank() > 0, "expected a weight with at least one axis");
  return {given[0], given[1], no_bias ? Array() : given[2], Arrays(given).subspan(no_bias ? 2 : 3),
          no_bias};
}

ArrayList fully_connected(In data, In weight, In bias, In min_data, In max_data, In min_weight,
                          In max_weight, In min_bias, In max_bias, int64_t num_hidden, bool no_bias,
                          bool flatten) {
  const ProductOperands operands = product_operands(
      {data, weight, bias, min_data, max_data, min_weight, max_weight, min_bias, max_bias},
      no_bias);
  require(data.rank() > 0, "expected data with at least one axis");
  Shape shape(data.shape().begin(), flatten ? data.shape().begin() + 1 : data.shape().end() - 1);
  const int64_t features = extent_product(data.shape(), shape.size(), data.rank());
  require_operand("weight", weight, {num_hidden, features}, DType::kInt8);
  Array sums =
      integer_matmul(reshape(data, {element_count(shape), features}), transpose(weight, {1, 0}));
  // MXNet truncates this bias, and rounds a convolution's.
  if (!no_bias) sums = sums + rounded_to_int32(map(ElementOp::kTrunc, {operands.bias_in_units}));
  shape.push_back(num_hidden);
  return sums_of_products(reshape(sums, shape), operands.data, operands.weight).outputs();
}

ArrayList convolve(In data, In weight, In bias, In min_data, In max_data, In min_weight,
                   In max_weight, In min_bias, In max_bias, const Ints& kernel, const Ints& stride,
                   const Ints& dilate, const Ints& pad, int64_t num_filter, int64_t num_group,
                   bool no_bias, OptionalWord layout_name) {
  const ProductOperands operands = product_operands(
      {data, weight, bias, min_data, max_data, min_weight, max_weight, min_bias, max_bias},
      no_bias);
  const spec::Windows windows = make_windows(kernel, stride, pad, dilate);
  const ImageLayout layout(layout_name, kernel.size());
  const Array image = layout.to_standard(data);
  require(num_group > 0, "expected a positive num_group, got {}", num_group);
  Shape filters = {num_filter, image.extent(1) / num_group};
  filters.append(kernel.begin(), kernel.end());
  require_operand("weight", weight, layout.from_standard(filters), DType::kInt8);
  Array sums = integer_convolution(image, layout.to_standard(weight),
                                   {windows.stride, windows.padding, windows.dilation, num_group});
  if (!no_bias) sums = sums + along_axis(rounded_to_int32(operands.bias_in_units), 1, sums.rank());
  return sums_of_products(layout.from_standard(sums), operands.data, operands.weight).outputs();
}

// ---- Layers that keep their range

ArrayList pooling(In data, In low, In high, const Ints& kernel, Word pool_type, bool global_pool,
                  Word convention, const Ints& stride, const Ints& pad,
                  std::optional<bool> count_include_pad, OptionalWord layout) {
  const Coded input = Coded::given(data, low, high);
  const Array one = full({}, 1, DType::kFloat32, data.device());
  const Array pooled = call_in_float32("Pooling", {dequantize(data, one)},
                                       {{"kernel", kernel},
                                        {"pool_type", pool_type},
                                        {"global_pool", global_pool},
                                        {"pooling_convention", convention},
                                        {"stride", stride},
                                        {"pad", pad},
                                        {"count_include_pad", or_none(count_include_pad)},
                                        {"layout", or_none(layout)}})[0];
  return Coded{quantize(pooled, one, data.dtype()), input.range}.outputs();
}

ArrayList flatten(In data, In low, In high) {
  require(data.rank() > 0, "expected data with at least one axis");
  const Shape shape = {data.extent(0), extent_product(data.shape(), 1, data.rank())};
  return Coded::given(reshape(data, shape), low, high).outputs();
}

ArrayList rectify(In data, In low, In high, Word /*act_type*/) {
  const Coded input = Coded::given(data, low, high);
  if (data.dtype() == DType::kUInt8) return input.outputs();
  const Array one = full({}, 1, DType::kFloat32, data.device());
  return Coded{quantize(relu(dequantize(data, one)), one, DType::kInt8), input.range}.outputs();
}

ArrayList embedding(In data, In weight, In low, In high, int64_t input_dim, int64_t output_dim) {
  const Coded table = Coded::given(weight, low, high);
  const Array rows = call_in_float32("Embedding", {data, weight},
                                     {{"input_dim", input_dim}, {"output_dim", output_dim}})[0];
  return Coded{rows, table.range}.outputs();
}

// ---- Layers with a range of their own

DType common_codes(DType a, DType b) { return a == b ? a : DType::kInt8; }

size_t joined_count(size_t inputs, int64_t num_args) {
  require(num_args > 0 && inputs == 3 * static_cast<size_t>(num_args),
          "expected num_args={} arrays and two ends for each, got {} inputs", num_args, inputs);
  return num_args;
}

ArrayList join(Arrays inputs, int64_t num_args, int64_t dim) {
  const size_t count = joined_count(inputs.size(), num_args);
  RealRange range = RealRange::between(0, 0, inputs[0].device());
  DType codes = inputs[0].dtype();
  ArrayList parts;
  for (size_t i = 0; i < count; ++i) {
    const Coded part = Coded::given(inputs[i], inputs[count + 2 * i], inputs[count + 2 * i + 1]);
    range = {minimum(range.low, part.range.low), maximum(range.high, part.range.high)};
    codes = common_codes(codes, part.codes.dtype());
    parts.push_back(part.real());
  }
  return Coded::nearest(concatenate(parts, dim), range, codes).outputs();
}

std::pair<Coded, Coded> operands_of_one_shape(Arrays inputs) {
  require(inputs[0].shape() == inputs[1].shape(), "expected arrays of one shape, got {} and {}",
          inputs[0].shape(), inputs[1].shape());
  return {Coded::given(inputs[0], inputs[2], inputs[3]),
          Coded::given(inputs[1], inputs[4], inputs[5])};
}

ArrayList add(In lhs, In rhs, In lhs_min, In lhs_max, In rhs_min, In rhs_max, Bound least,
              Bound most) {
  const auto [a, b] = operands_of_one_shape({lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max});
  const Array total = a.real() + b.real();
  if (const Calibration calibration(least, most); calibration) {
    const DType codes = common_codes(lhs.dtype(), rhs.dtype());
    return Coded::nearest(total, calibration.range(lhs.device()), codes).outputs();
  }
  const RealRange range = RealRange::symmetric(a.range.magnitude() + b.range.magnitude());
  return Coded::nearest(total, range, DType::kInt32).outputs();
}

ArrayList multiply(In lhs, In rhs, In lhs_min, In lhs_max, In rhs_min, In rhs_max, Bound least,
                   Bound most, bool enable_float_output) {
  const auto [a, b] = operands_of_one_shape({lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max});
  if (enable_float_output) return {a.real() * b.real()};
  if (const Calibration calibration(least, most); calibration) {
    return Coded::nearest(a.real() * b.real(), calibration.range(lhs.device()), DType::kInt8)
        .outputs();
  }
  return sums_of_products(cast(lhs, DType::kInt32) * cast(rhs, DType::kInt32), a, b).outputs();
}

ArrayList normalize(In data, In gamma, In beta, In mean, In variance, In low, In high, double eps,
                    int64_t axis, Bound least, Bound most) {
  const Calibration calibration(least, most);
  require(calibration.is_given, "expected min_calib_range and max_calib_range");
  ArrayList inputs = {Coded::given(data, low, high).real()};
  for (In vector : {gamma, beta, mean, variance}) inputs.push_back(cast(vector, DType::kFloat32));
  const Array real =
      call_in_float32("BatchNorm", inputs, {{"eps", eps}, {"axis", axis}, {"fix_gamma", false}})[0];
  return Coded::nearest(real, calibration.range(data.device()), DType::kInt8).outputs();
}

// Only its input is rounded: the weights and the states are float32.
ArrayList recur(In data, In parameters, In state, In state_cell, In scale, In shift,
                int64_t state_size, int64_t num_layers, bool bidirectional, Word mode,
                bool state_outputs, std::optional<int64_t> projection_size, Bound clip_min,
                Bound clip_max, bool clip_nan, bool use_sequence_length) {
  require(data.dtype() == DType::kUInt8, "expected uint8 codes, got {}", data.dtype());
  require(!use_sequence_length, "use_sequence_length is for `RNN` only");
  const Array real = (cast(data, DType::kFloat32) - reshape(shift, {})) / reshape(scale, {});
  return call_in_float32("RNN", {real, parameters, state, state_cell},
                         {{"state_size", state_size},
                          {"num_layers", num_layers},
                          {"bidirectional", bidirectional},
                          {"mode", mode},
                          {"state_outputs", state_outputs},
                          {"projection_size", or_none(projection_size)},
                          {"lstm_state_clip_min", or_none(clip_min)},
                          {"lstm_state_clip_max", or_none(clip_max)},
                          {"lstm_state_clip_nan", clip_nan}});
}

// ---- Inference

using RangeCount = size_t (*)(size_t inputs);
size_t of_one_array(size_t /*inputs*/) { return 2; }
size_t of_each_array(size_t inputs) { return inputs / 3 * 2; }

// The arrays have the shapes that they have for `plain`, the operator for real numbers.
InferenceRule shapes_like(const char* plain, RangeCount count_ends) {
  return [=](Inference& inference) {
    const size_t input_ends = count_ends(inference.inputs.size());
    const size_t output_ends = inference.outputs.size() - 1;
    refine_range_shapes(inference.inputs, input_ends);
    refine_range_shapes(inference.outputs, output_ends);
    Inference arrays{inference.attributes,
                     inference.inputs.first(inference.inputs.size() - input_ends),
                     inference.outputs.first(1)};
    const InferenceRule& rule = find_operator(plain)->infer_shapes;
    if (rule && !arrays.inputs.empty()) rule(arrays);
  };
}

using OutputRule = std::optional<DType> (*)(Inference&);

InferenceRule dtypes_with(OutputRule output, RangeCount count_ends) {
  return [=](Inference& inference) {
    refine_range_dtypes(inference.inputs, count_ends(inference.inputs.size()));
    refine_range_dtypes(inference.outputs, inference.outputs.size() - 1);
    if (const std::optional<DType> dtype = output(inference)) inference.outputs[0].refine(*dtype);
  };
}

std::optional<DType> of_data(Inference& inference) { return inference.inputs[0].dtype; }

std::optional<DType> of_product(Inference& inference) {
  for (size_t i = 1; i < inference.inputs.size() / 3; ++i) inference.inputs[i].refine(DType::kInt8);
  return DType::kInt32;
}

std::optional<DType> of_all_arrays(Inference& inference) {
  std::optional<DType> codes;
  for (const PartialArray& array : inference.inputs.first(inference.inputs.size() / 3)) {
    if (!array.dtype) return std::nullopt;
    codes = common_codes(codes.value_or(*array.dtype), *array.dtype);
  }
  return codes;
}

std::optional<DType> of_sum(Inference& inference) {
  return Calibration(inference.attributes) ? of_all_arrays(inference) : DType::kInt32;
}

std::optional<DType> of_elementwise_product(Inference& inference) {
  if (inference.attributes.get<bool>("enable_float_output")) return DType::kFloat32;
  return Calibration(inference.attributes) ? DType::kInt8 : DType::kInt32;
}

std::optional<DType> of_normalization(Inference& inference) {
  for (PartialArray& vector : inference.inputs.subspan(1, 4)) vector.refine(DType::kFloat32);
  return DType::kInt8;
}

std::optional<DType> of_table(Inference& inference) {
  inference.inputs[1].refine(DType::kInt8);
  return DType::kInt8;
}

void infer_recurrence_shapes(Inference& inference) {
  refine_range_shapes(inference.inputs, 2);
  Inference arrays{inference.attributes, inference.inputs.first(4), inference.outputs};
  find_operator("RNN")->infer_shapes(arrays);
}

void infer_recurrence_dtypes(Inference& inference) {
  inference.inputs[0].refine(DType::kUInt8);
  for (PartialArray& input : inference.inputs.subspan(1)) input.refine(DType::kFloat32);
  for (PartialArray& output : inference.outputs) output.refine(DType::kFloat32);
}

// ---- The table

Definition like(Definition definition, const char* plain, RangeCount ends, OutputRule output) {
  return definition.outputs(3)
      .output_names("output, min_output, max_output")
      .infer_shapes(shapes_like(plain, ends))
      .infer_dtypes(dtypes_with(output, ends));
}

void define_product(Definition definition, const char* plain) {
  like(definition, plain, of_each_array, of_product);
  for (const char* input : {"bias", "min_bias", "max_bias"}) {
    definition.input_if(input, when_set("no_bias", false));
  }
  for (const char* input : {"min_data", "max_data", "min_weight", "max_weight"}) {
    definition.input_if(input, [](const Attributes&) { return true; });
  }
}

void define_products(Table& table) {
  const std::string inputs =
      "data, weight, bias=None, min_data=None, max_data=None, min_weight=None, max_weight=None, "
      "min_bias=None, max_bias=None, ";
  define_product(
      table.define("_contrib_quantized_fully_connected",
                   inputs + "num_hidden, no_bias=False, flatten=True",
                   "`FullyConnected` of 8-bit codes, as exact int32 sums.", fully_connected),
      "FullyConnected");
  define_product(table.define("_contrib_quantized_conv",
                              inputs + "kernel, stride=(), dilate=(), pad=(), num_filter, "
                                       "num_group=1, ~workspace, no_bias=False, ~cudnn_tune, "
                                       "~cudnn_off, layout{NCW|NCHW|NCDHW|NWC|NHWC|NDHWC}=None",
                              "`Convolution` of 8-bit codes, as exact int32 sums.", convolve),
                 "Convolution");
}

void define_layers(Table& table) {
  table.casts(CastRule::kFloat32);
  define_products(table);
  like(table.define("_contrib_quantized_pooling",
                    "data, min_data, max_data, kernel=(), pool_type{max|avg}=max, "
                    "global_pool=False, ~cudnn_off, pooling_convention{valid|full|same}=valid, "
                    "stride=(), pad=(), ~p_value, count_include_pad=None, "
                    "layout{NCW|NCHW|NCDHW|NWC|NHWC|NDHWC}=None",
                    "`Pooling` of codes. Averages are rounded.", pooling),
       "Pooling", of_one_array, of_data);
  like(table.define("_contrib_quantized_flatten", "data, min_data, max_data", "`Flatten` of codes.",
                    flatten),
       "Flatten", of_one_array, of_data);
  like(table.define("_contrib_quantized_act", "data, min_data, max_data, act_type{relu}",
                    "ReLU of codes.", rectify),
       "Activation", of_one_array, of_data);
  like(table.define("_contrib_quantized_embedding",
                    "data, weight, min_weight, max_weight, input_dim, output_dim, ~dtype, "
                    "~sparse_grad",
                    "`Embedding` in a table of codes.", embedding),
       "Embedding", of_one_array, of_table);
  like(table.define("_contrib_quantized_concat", "*data, num_args, dim=1",
                    "Joins `num_args` arrays of codes, in a range that covers them all.", join),
       "Concat", of_each_array, of_all_arrays);

  const std::string calibrated = "min_calib_range=None, max_calib_range=None";
  const std::string pair = "lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max, " + calibrated;
  like(table.define("_contrib_quantized_elemwise_add", pair,
                    "Adds codes. The result is 8-bit if its range is given, and else int32.", add),
       "elemwise_add", of_each_array, of_sum);
  like(table.define("_contrib_quantized_elemwise_mul", pair + ", enable_float_output=False",
                    "Multiplies codes. The result is int8 if its range is given, and else int32.",
                    multiply),
       "elemwise_mul", of_each_array, of_elementwise_product)
      .outputs([](const Attributes& a) { return a.get<bool>("enable_float_output") ? 1 : 3; });
  like(table.define("_contrib_quantized_batch_norm",
                    "data, gamma, beta, moving_mean, moving_var, min_data, max_data, eps=0.001, "
                    "~momentum, ~fix_gamma, ~use_global_stats, ~output_mean_var, axis=1, "
                    "~cudnn_off, " +
                        calibrated,
                    "`BatchNorm` of codes by the stored statistics, and always with `gamma`.",
                    normalize),
       "BatchNorm", of_one_array, of_normalization)
      .auxiliary("moving_mean, moving_var");
  table
      .define("_contrib_quantized_rnn",
              "data, parameters, state, state_cell, data_scale, data_shift, state_size, "
              "num_layers, bidirectional=False, mode{lstm}, ~p, state_outputs=False, "
              "projection_size=None, lstm_state_clip_min=None, lstm_state_clip_max=None, "
              "lstm_state_clip_nan=False, use_sequence_length=False, ~quantized",
              "An LSTM over the codes of `quantize_asym`.", recur)
      .outputs([](const Attributes& a) { return a.get<bool>("state_outputs") ? 3 : 1; })
      .output_names("output, state_output, statecell_output")
      .infer_shapes(infer_recurrence_shapes)
      .infer_dtypes(infer_recurrence_dtypes);
}

const Family kLayers(define_layers);

}  // namespace
}  // namespace glueball

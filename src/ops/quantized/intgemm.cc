// The operators that Sockeye's int8 models use. In MXNet a prepared weight is in an order that
// depends on the processor. Here it is simply its codes, which the product packs and keeps.
#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/quantized/codes.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/quantization.h"

namespace glueball {
namespace {

constexpr double kLevels = 127;

Array as_number(std::string_view name, const Array& x) {
  require(x && x.size() == 1 && x.dtype() == DType::kFloat32, "expected one float32 number as {}",
          name);
  return reshape(stop_gradient(x), {});
}

Array greatest_magnitude(const Array& data) {
  require_floating(data);
  return RealRange::of(data).magnitude();
}

// The code -128 is not used.
Array prepare(const Array& real, const Array& maxabs) {
  require_floating(real);
  const Array limit = as_number("maxabs", maxabs);
  return quantize(maximum(cast(real, DType::kFloat32), -limit), scale_for(limit, kLevels),
                  DType::kInt8);
}

Array prepare_weight(const Array& weight, const Array& maxabs, bool already_quantized) {
  require_given_if(!already_quantized, "already_quantized=False", "maxabs", maxabs);
  if (!already_quantized) return prepare(weight, maxabs);
  require(weight.dtype() == DType::kInt8, "expected an int8 weight, got {}", weight.dtype());
  return weight;
}

Array fully_connected(const Array& data, const Array& weight, Array scaling, Array bias,
                      int64_t num_hidden, bool no_bias, bool flatten, DType out_type) {
  const bool is_real = out_type == DType::kFloat32;
  require(is_real || out_type == DType::kInt32, "expected an out_type of float32 or int32, got {}",
          out_type);
  if (!is_real && !bias) std::swap(scaling, bias);  // a positional bias arrives one place early
  require_given_if(is_real, "out_type=float32", "scaling", scaling);
  require_given_if(!no_bias, "no_bias=False", "bias", bias);
  require(data.rank() > 0, "expected data with at least one axis");
  Shape shape(data.shape().begin(), flatten ? data.shape().begin() + 1 : data.shape().end() - 1);
  const int64_t features = extent_product(data.shape(), shape.size(), data.rank());
  require_operand("weight", weight, {num_hidden, features}, DType::kInt8);
  if (bias) {
    bias = stop_gradient(bias.shape() == Shape{num_hidden, 1} ? reshape(bias, {num_hidden}) : bias);
    require_operand("bias", bias, {num_hidden}, out_type);
  }

  Array rows = reshape(data, {element_count(shape), features});
  Array factor = is_real ? as_number("scaling", scaling) : Array();
  if (data.dtype() != DType::kInt8) {
    const Array magnitude = greatest_magnitude(rows);
    rows = quantize(rows, scale_for(magnitude, kLevels), DType::kInt8);
    if (is_real) factor = factor * (magnitude / kLevels);
  }
  const Array columns = transpose(weight, {1, 0});
  shape.push_back(num_hidden);
  if (!is_real) {
    const Array sums = integer_matmul(rows, columns);
    return reshape(bias ? sums + bias : sums, shape);
  }
  const Epilogue epilogue = {.scale = row_major(broadcast_to(factor, {num_hidden})), .bias = bias};
  return reshape(integer_matmul(rows, columns, {DType::kFloat32, epilogue}), shape);
}

bool has_scaling(const Attributes& attributes) {
  return attributes.get<DType>("out_type") == DType::kFloat32;
}

void infer_product_shapes(Inference& inference) {
  const auto inputs = inference.inputs;
  const bool has_bias = !inference.attributes.get<bool>("no_bias");
  if (has_scaling(inference.attributes)) refine_range_shapes(inputs.first(3), 1);
  if (has_bias && !inputs.back().has_full_shape()) {
    inputs.back().refine({inference.attributes.get<int64_t>("num_hidden")});
  }
  Inference product{inference.attributes, inputs.first(2), inference.outputs};
  find_operator("FullyConnected")->infer_shapes(product);
}

void infer_product_dtypes(Inference& inference) {
  const auto result = inference.attributes.get<DType>("out_type");
  inference.inputs[1].refine(DType::kInt8);
  for (PartialArray& input : inference.inputs.subspan(2)) input.refine(result);
  inference.outputs[0].refine(result);
}

void infer_prepared_shapes(Inference& inference) {
  shape_of_first_input(inference);
  refine_range_shapes(inference.inputs, inference.inputs.size() - 1);
}

void infer_prepared_dtypes(Inference& inference) {
  if (inference.inputs.size() == 1) inference.inputs[0].refine(DType::kInt8);
  inference.outputs[0].refine(DType::kInt8);
}

void define_intgemm(Table& table) {
  table.casts(CastRule::kFloat32);
  const auto define = [&](std::string_view name, std::string_view signature, std::string_view doc,
                          auto body) {
    return table.define(text("_contrib_intgemm_{}", name), signature, doc, body)
        .aliases(text("_npx_intgemm_{}", name))
        .expose(text("npx.intgemm_{}", name));
  };
  define("maxabsolute", "data", "The greatest magnitude of any element.", [](const Array& data) {
    return reshape(greatest_magnitude(data), {1});
  }).infer_shapes([](Inference& inference) {
      inference.outputs[0].refine(Shape{1});
    }).infer_dtypes(fixed_dtype(DType::kFloat32));
  define("prepare_data", "data, maxabs", "The int8 codes in which `maxabs` is 127.", prepare)
      .infer_shapes(infer_prepared_shapes)
      .infer_dtypes(infer_prepared_dtypes);
  define("prepare_weight", "weight, maxabs=None, already_quantized=False",
         "A weight for `intgemm_fully_connected`, from float32 or from `intgemm_prepare_data`.",
         prepare_weight)
      .input_if("maxabs", when_set("already_quantized", false))
      .infer_shapes(infer_prepared_shapes)
      .infer_dtypes(infer_prepared_dtypes);
  define("take_weight", "weight, indices", "Rows of a prepared weight.",
         [](const Array& weight, const Array& indices) {
           require(weight.rank() == 2 && weight.dtype() == DType::kInt8 && indices.rank() == 1,
                   "expected an int8 matrix and a vector, got {} and {}", weight, indices);
           return gather(weight, {indices}, 0, Bounds::kRaise);
         })
      .infer_dtypes([](Inference& inference) {
        inference.inputs[0].refine(DType::kInt8);
        inference.inputs[1].dtype = inference.inputs[1].dtype.value_or(DType::kInt32);
        inference.outputs[0].refine(DType::kInt8);
      });
  define("fully_connected",
         "data, weight, scaling=None, bias=None, num_hidden, no_bias=False, flatten=True, "
         "out_type=float32",
         "`data @ weight.T * scaling + bias`, with exact sums of int8 codes. Float32 data is "
         "rounded in its own range first. An int32 result takes no `scaling`.",
         fully_connected)
      .input_if("scaling", has_scaling)
      .input_if("bias", when_set("no_bias", false))
      .infer_shapes(infer_product_shapes)
      .infer_dtypes(infer_product_dtypes);
}

const Family kIntgemm(define_intgemm);

}  // namespace
}  // namespace glueball

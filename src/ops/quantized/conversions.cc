// Between real numbers and codes.
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/quantized/codes.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/quantization.h"

namespace glueball {
namespace {

using Bound = std::optional<double>;

DType code_dtype(const std::string& name, const Calibration& calibration = {{}, {}}) {
  const bool is_unsigned = name == "auto" ? calibration && calibration.low >= 0 : name == "uint8";
  return is_unsigned ? DType::kUInt8 : DType::kInt8;
}

Array as_real(const Array& data) { return cast(stop_gradient(data), DType::kFloat32); }

RealRange reported(const RealRange& range, DType codes) {
  return codes == DType::kInt8 ? RealRange::symmetric(range.magnitude()) : range;
}

// `quantize` and `requantize` use 127 or 255 levels, though their readers assume half a level more.
ArrayList with_whole_levels(const Array& real, const RealRange& range, DType codes) {
  const Array scale = scale_for(range.magnitude(), levels_of(codes) - 0.5);
  return Coded{quantize(real, scale, codes), reported(range, codes)}.outputs();
}

ArrayList quantize_v2(const Array& data, const std::string& out_type, Bound least, Bound most) {
  const Calibration calibration(least, most);
  const Device device = data.device();
  if (is_code(data.dtype())) {
    const RealRange whole = data.dtype() == DType::kInt8 ? RealRange::between(-127, 127, device)
                                                         : RealRange::between(0, 255, device);
    return Coded{data, calibration ? calibration.range(device) : whole}.outputs();
  }
  const Array real = as_real(data);
  const DType codes = code_dtype(out_type, calibration);
  const RealRange range = calibration ? calibration.range(device) : RealRange::of(real);
  return Coded::nearest(real, reported(range, codes), codes).outputs();
}

ArrayList narrow_sums(const Array& data, const Array& low, const Array& high,
                      const std::string& out_type, Bound least, Bound most) {
  require(data.dtype() == DType::kInt32, "expected int32 codes, got {}", data.dtype());
  const Calibration calibration(least, most);
  const Array real = Coded::given(data, low, high, true).real();
  const Array magnitude =
      (calibration ? calibration.range(data.device()) : RealRange::of(real)).magnitude();
  return with_whole_levels(real, RealRange::between(zeros_like(magnitude), magnitude),
                           code_dtype(out_type, calibration));
}

ArrayList quantize_with_shift(const Array& data, Bound least, Bound most) {
  const Calibration calibration(least, most);
  const Device device = data.device();
  const Array real = as_real(data);
  const RealRange range = data.dtype() == DType::kUInt8  ? RealRange::between(0, 255, device)
                          : data.dtype() == DType::kInt8 ? RealRange::between(-128, 127, device)
                          : calibration                  ? calibration.range(device)
                                                         : RealRange::of(real);
  const Array width = range.high - range.low;
  const Array scale = select(width, 255 / width, 1);
  const Array shift = 255 - range.high * scale;
  const Array shifted = multiply_add(real, reshape(scale, {}), reshape(shift, {}));
  return {quantize(shifted, scalar_like(1, real), DType::kUInt8), scale, shift};
}

void infer_conversion_shapes(Inference& inference) {
  shape_of_first_input(inference);
  refine_range_shapes(inference.inputs, inference.inputs.size() - 1);
  refine_range_shapes(inference.outputs, inference.outputs.size() - 1);
}

void refine_conversion_dtypes(Inference& inference, std::optional<DType> output) {
  if (output) inference.outputs[0].refine(*output);
  refine_range_dtypes(inference.inputs, inference.inputs.size() - 1);
  refine_range_dtypes(inference.outputs, inference.outputs.size() - 1);
}

DType calibrated_dtype(const Attributes& attributes) {
  return code_dtype(attributes.get<std::string>("out_type"), Calibration(attributes));
}

void define_conversions(Table& table) {
  table.casts(CastRule::kFloat32);
  table
      .define(
          "_contrib_quantize", "data, min_range, max_range, out_type{int8|uint8}=uint8",
          "The nearest 8-bit codes, and the range that they span. Code 0 is the number 0.",
          [](const Array& data, const Array& low, const Array& high, const std::string& out_type) {
            return with_whole_levels(as_real(data), RealRange::between(low, high),
                                     code_dtype(out_type));
          })
      .outputs(3)
      .infer_shapes(infer_conversion_shapes)
      .infer_dtypes([](Inference& inference) {
        refine_conversion_dtypes(inference,
                                 code_dtype(inference.attributes.get<std::string>("out_type")));
      });
  table
      .define("_contrib_quantize_v2",
              "data, out_type{auto|int8|uint8}=int8, min_calib_range=None, max_calib_range=None",
              "`quantize` to the given range, or else to that of the data. 'auto' is uint8 if the "
              "range is given and has no negative numbers. 8-bit data is left as it is.",
              quantize_v2)
      .outputs(3)
      .infer_shapes(infer_conversion_shapes)
      .infer_dtypes([](Inference& inference) {
        std::optional<DType> codes = inference.inputs[0].dtype;
        if (codes && !is_code(*codes)) codes = calibrated_dtype(inference.attributes);
        refine_conversion_dtypes(inference, codes);
      });
  table
      .define("_contrib_quantize_asym", "data, min_calib_range=None, max_calib_range=None",
              "The uint8 codes `data * scale + shift` that span the range, then the scale and the "
              "shift.",
              quantize_with_shift)
      .outputs(3)
      .output_names("output, scale, shift")
      .infer_shapes(infer_conversion_shapes)
      .infer_dtypes(
          [](Inference& inference) { refine_conversion_dtypes(inference, DType::kUInt8); });
  table
      .define("_contrib_requantize",
              "data, min_range, max_range, out_type{auto|int8|uint8}=int8, min_calib_range=None, "
              "max_calib_range=None",
              "Narrows int32 codes to 8 bits, over the given range or else that of the data.",
              narrow_sums)
      .outputs(3)
      .infer_shapes(infer_conversion_shapes)
      .infer_dtypes([](Inference& inference) {
        inference.inputs[0].refine(DType::kInt32);
        refine_conversion_dtypes(inference, calibrated_dtype(inference.attributes));
      });
  table
      .define("_contrib_dequantize", "data, min_range, max_range, out_type{float32}=float32",
              "The numbers that codes stand for.",
              [](const Array& data, const Array& low, const Array& high,
                 const std::string& /*out_type*/) {
                return Coded::given(data, low, high, true).real();
              })
      .infer_shapes(infer_conversion_shapes)
      .infer_dtypes(
          [](Inference& inference) { refine_conversion_dtypes(inference, DType::kFloat32); });
}

const Family kConversions(define_conversions);

}  // namespace
}  // namespace glueball

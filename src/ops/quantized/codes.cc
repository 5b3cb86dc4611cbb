#include "ops/quantized/codes.h"

#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/quantization.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

constexpr double kInt32Levels = std::numeric_limits<int32_t>::max();

Array as_end(const Array& number) {
  require(number.size() == 1, "expected one number for each end of a range, got {}", number);
  return cast(reshape(stop_gradient(number), {1}), DType::kFloat32);
}

std::optional<double> optional_number(const Argument& setting) {
  const auto* number = std::get_if<double>(&setting);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

}  // namespace

RealRange RealRange::between(const Array& low, const Array& high) {
  return {as_end(low), as_end(high)};
}

RealRange RealRange::between(double low, double high, Device device) {
  return {full({1}, low, DType::kFloat32, device), full({1}, high, DType::kFloat32, device)};
}

RealRange RealRange::of(const Array& data) {
  if (data.size() == 0) return between(0, 0, data.device());
  const Ints axes = axis_range(0, data.rank());
  const Array values = stop_gradient(data);
  return between(reduce(Reduction::kMin, values, axes), reduce(Reduction::kMax, values, axes));
}

RealRange RealRange::symmetric(const Array& magnitude) { return between(-magnitude, magnitude); }

Array RealRange::magnitude() const { return reshape(maximum(abs(low), abs(high)), {}); }

Calibration::Calibration(std::optional<double> least, std::optional<double> most)
    : is_given(least.has_value()), low(least.value_or(0)), high(most.value_or(0)) {
  require(least.has_value() == most.has_value(),
          "expected both min_calib_range and max_calib_range, or neither");
  require(low <= high, "expected min_calib_range <= max_calib_range, got {} and {}", low, high);
}

Calibration::Calibration(const Attributes& attributes)
    : Calibration(optional_number(attributes["min_calib_range"]),
                  optional_number(attributes["max_calib_range"])) {}

double levels_of(DType codes) {
  return codes == DType::kInt32 ? kInt32Levels : codes == DType::kUInt8 ? 255.5 : 127.5;
}

Array scale_for(const Array& magnitude, double levels) {
  return select(magnitude, levels / magnitude, kInt32Levels);
}

Array step_for(const Array& magnitude, DType codes) { return magnitude / levels_of(codes); }

Coded Coded::given(const Array& codes, const Array& low, const Array& high, bool allows_int32) {
  const DType dtype = codes.dtype();
  require(is_code(dtype) || (allows_int32 && dtype == DType::kInt32),
          "expected {}int8 or uint8 codes, got {}", allows_int32 ? "int32, " : "", dtype);
  return {codes, RealRange::between(low, high)};
}

Coded Coded::nearest(const Array& real, const RealRange& range, DType codes) {
  const Array scale = scale_for(range.magnitude(), levels_of(codes));
  return {is_code(codes) ? quantize(real, scale, codes) : rounded_to_int32(real * scale), range};
}

Array Coded::real() const { return dequantize(codes, step()); }

Array rounded_to_int32(const Array& x) {
  constexpr double kGreatestFloat = kInt32Levels - 127;  // of those that int32 holds
  const Array inside = clip(stop_gradient(x), -kGreatestFloat, kGreatestFloat);
  return cast(map(ElementOp::kRoundHalfEven, {inside}), DType::kInt32);
}

// MXNet counts 127 and 255 levels here, though the codes were made with half a level more.
Coded sums_of_products(const Array& sums, const Coded& a, const Coded& b) {
  const auto step = [](const Coded& x) {
    return x.range.magnitude() / (levels_of(x.codes.dtype()) - 0.5);
  };
  return {sums, RealRange::symmetric(step(a) * step(b) * kInt32Levels)};
}

void refine_range_shapes(std::span<PartialArray> values, size_t count) {
  for (PartialArray& end : values.last(count)) {
    if (!end.has_full_shape()) end.shape = Shape{1};
  }
}

void refine_range_dtypes(std::span<PartialArray> values, size_t count) {
  for (PartialArray& end : values.last(count)) end.dtype = end.dtype.value_or(DType::kFloat32);
}

}  // namespace glueball

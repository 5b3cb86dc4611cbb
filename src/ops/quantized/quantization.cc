// 8-bit codes for real numbers, and the choice of the range that they span.
#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/views.h"

namespace glueball {
namespace {

// The real numbers that 8-bit codes span. Those of int8 are symmetric about 0.
struct Interval {
  Interval(const Array& min_range, const Array& max_range, DType codes) {
    require(min_range.size() == 1 && max_range.size() == 1,
            "expected one number for each end of the range, got {} and {}", min_range, max_range);
    low = cast(reshape(stop_gradient(min_range), {}), DType::kFloat32);
    high = cast(reshape(stop_gradient(max_range), {}), DType::kFloat32);
    if (codes == DType::kInt8) {
      high = maximum(abs(low), abs(high));
      low = -high;
    }
    origin = codes == DType::kInt8 ? zeros_like(low) : low;
    step = (high - origin) / (codes == DType::kInt8 ? 127 : 255);
  }

  Array low, high;
  Array origin;  // the value of code 0
  Array step;
};

using Bound = std::optional<double>;

DType code_dtype(const std::string& name, Bound least = std::nullopt) {
  const bool is_unsigned = name == "uint8" || (name == "auto" && least.value_or(-1) >= 0);
  return is_unsigned ? DType::kUInt8 : DType::kInt8;
}

void refine_code_dtypes(Inference& inference, Bound least) {
  inference.outputs[0].refine(code_dtype(inference.attributes.get<std::string>("out_type"), least));
  inference.outputs[1].refine(DType::kFloat32);
  inference.outputs[2].refine(DType::kFloat32);
}

ArrayList quantize(const Array& data, const Array& min_range, const Array& max_range, DType codes) {
  const Interval range(min_range, max_range, codes);
  const Array inside = clip(cast(stop_gradient(data), DType::kFloat32), range.low, range.high);
  const Array steps = select(range.step, (inside - range.origin) / range.step, 0);
  return {cast(map(ElementOp::kRoundHalfAway, {steps}), codes), reshape(range.low, {1}),
          reshape(range.high, {1})};
}

ArrayList quantize_by_calibration(const Array& data, const std::string& out_type, Bound least,
                                  Bound most) {
  if (least && most) {
    require(*least <= *most, "expected min_calib_range <= max_calib_range");
    const auto bound = [&](double value) {
      return full({1}, value, DType::kFloat32, data.device());
    };
    return quantize(data, bound(*least), bound(*most), code_dtype(out_type, least));
  }
  require(!least && !most, "expected both min_calib_range and max_calib_range, or neither");
  const Ints axes = axis_range(0, data.rank());
  return quantize(data, reduce(Reduction::kMin, data, axes), reduce(Reduction::kMax, data, axes),
                  code_dtype(out_type));
}

void require_codes(DType dtype) {
  require(dtype == DType::kInt8 || dtype == DType::kUInt8, "expected int8 or uint8 codes, got {}",
          dtype);
}

Array dequantize(const Array& data, const Array& min_range, const Array& max_range,
                 const std::string& /*out_type*/) {
  // Shape inference stands float32 in for a dtype that it does not know.
  if (!data.is_abstract() || data.dtype() != DType::kFloat32) require_codes(data.dtype());
  const Interval range(min_range, max_range, data.dtype());
  return cast(data, DType::kFloat32) * range.step + range.origin;
}

// Running totals over a histogram's bins, from which each candidate's divergence takes a time that
// does not depend on the number of bins.
class Histogram {
 public:
  explicit Histogram(const std::vector<double>& counts) : totals_(1) {
    for (const double count : counts) {
      require(count >= 0, "expected counts of 0 or more, got {}", count);
      const Totals& last = totals_.back();
      totals_.push_back(
          {last.count + count, last.filled + (count > 0), last.entropy + x_log_x(count)});
    }
  }

  // Kullback-Leibler, from the first `bins` with all later counts clipped into the last of them, to
  // those bins merged into `levels` groups.
  double divergence(int64_t bins, int64_t levels) const {
    const double total = totals_.back().count;
    const double kept = totals_[bins].count;
    const double clipped = total - kept;
    const double last = kept - totals_[bins - 1].count;
    double sum = totals_[bins - 1].entropy + x_log_x(last + clipped);
    // Outliers that are clipped into an empty bin would otherwise cost infinitely much.
    const double assumed = last == 0 && clipped > 0 ? 0.5 : 0;
    if (assumed > 0) sum -= clipped * std::log(assumed);
    for (int64_t level = 0; level < levels; ++level) {
      const Totals& begin = totals_[level * bins / levels];
      const Totals& end = totals_[(level + 1) * bins / levels];
      const double count = end.count - begin.count;
      if (count == 0) continue;
      const double weight = count + (level + 1 == levels && last > 0 ? clipped : 0);
      sum -= weight * std::log(count / (end.filled - begin.filled));
    }
    return sum / total + std::log((kept + assumed) / total);
  }

 private:
  struct Totals {
    double count = 0;
    double filled = 0;
    double entropy = 0;
  };
  static double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

  std::vector<Totals> totals_;
};

Array bins_to_keep(const Array& counts, int64_t levels) {
  require(counts.rank() == 1 && levels > 0 && levels <= counts.size(),
          "expected a vector of at least `levels` counts, and a positive `levels`");
  const Histogram histogram(cast(counts, DType::kFloat64).to_vector<double>());
  int64_t best = counts.size();
  double least = std::numeric_limits<double>::infinity();
  for (int64_t bins = counts.size(); bins >= levels; --bins) {
    if (const double divergence = histogram.divergence(bins, levels); divergence < least) {
      least = divergence;
      best = bins;
    }
  }
  return full({1}, best, DType::kInt64, counts.device());
}

void define_quantization_operators(Table& table) {
  table
      .define("_contrib_quantize", "data, min_range, max_range, out_type{int8|uint8}=uint8",
              "The nearest 8-bit codes, and the range that they span.",
              [](const Array& data, const Array& min_range, const Array& max_range,
                 const std::string& out_type) {
                return quantize(data, min_range, max_range, code_dtype(out_type));
              })
      .outputs(3)
      .infer_dtypes([](Inference& inference) { refine_code_dtypes(inference, std::nullopt); });
  table
      .define("_contrib_dequantize", "data, min_range, max_range, out_type{float32}=float32",
              "The numbers that the codes of `quantize` stand for.", dequantize)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes([](Inference& inference) {
        if (const std::optional<DType> codes = inference.inputs[0].dtype) require_codes(*codes);
        inference.outputs[0].refine(DType::kFloat32);
      });
  table
      .define("_contrib_quantize_v2",
              "data, out_type{auto|int8|uint8}=int8, min_calib_range=None, max_calib_range=None",
              "`quantize` to the given range, or else to that of the data. 'auto' is uint8 if the "
              "range is given and has no negative numbers.",
              quantize_by_calibration)
      .outputs(3)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes([](Inference& inference) {
        const auto* least = std::get_if<double>(&inference.attributes["min_calib_range"]);
        refine_code_dtypes(inference, least != nullptr ? Bound(*least) : std::nullopt);
      });
  table
      .define("_entropy_clip", "counts, levels",
              "How many leading bins of a histogram of magnitudes `levels` codes should span, so "
              "as to lose the least information.",
              bins_to_keep)
      .infer_shapes([](Inference& inference) { inference.outputs[0].refine(Shape{1}); })
      .infer_dtypes(fixed_dtype(DType::kInt64));
}

const Family kQuantizationOperators(define_quantization_operators);

}  // namespace
}  // namespace glueball

// How MXNet passes quantized arrays: integer codes, then the two ends of the range that they span.
//
// There is no zero point, so only the end with the greater magnitude matters. Operators turn codes
// into float32, compute, and turn the result into codes; a plan makes integer kernels of that.
#pragma once

#include <optional>

#include "glueball/operator.h"

namespace glueball {

struct RealRange {
  static RealRange between(const Array& low, const Array& high);
  static RealRange between(double low, double high, Device device);
  static RealRange of(const Array& data);
  static RealRange symmetric(const Array& magnitude);

  Array magnitude() const;

  Array low, high;  // float32, of shape (1,)
};

// What calibration found, if a node has the settings `min_calib_range` and `max_calib_range`.
struct Calibration {
  Calibration(std::optional<double> least, std::optional<double> most);
  explicit Calibration(const Attributes& attributes);

  explicit operator bool() const { return is_given; }
  RealRange range(Device device) const { return RealRange::between(low, high, device); }

  bool is_given;
  double low, high;
};

// The number of codes that a range's magnitude stands for: 127.5 for int8, and 255.5 for uint8.
double levels_of(DType codes);
// The factor from real numbers to codes, and its reciprocal.
Array scale_for(const Array& magnitude, double levels);
Array step_for(const Array& magnitude, DType codes);

struct Coded {
  // Throws unless the codes are int8 or uint8, or else int32 where that is allowed.
  static Coded given(const Array& codes, const Array& low, const Array& high,
                     bool allows_int32 = false);
  // Of int8, uint8 or int32.
  static Coded nearest(const Array& real, const RealRange& range, DType codes);

  Array step() const { return step_for(range.magnitude(), codes.dtype()); }
  Array real() const;
  ArrayList outputs() const { return {codes, range.low, range.high}; }

  Array codes;
  RealRange range;
};

// The nearest int32 to each element.
Array rounded_to_int32(const Array& x);
// The int32 sums of products of two arrays' codes, with the range that MXNet gives them.
Coded sums_of_products(const Array& sums, const Coded& a, const Coded& b);

// For inference, where the last `count` values are the ends of ranges. They say nothing of the
// rest.
void refine_range_shapes(std::span<PartialArray> values, size_t count);
void refine_range_dtypes(std::span<PartialArray> values, size_t count);

}  // namespace glueball

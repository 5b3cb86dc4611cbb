#include "primitives/dropout.h"

#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/random_rules.h"

namespace glueball {

template <>
struct Rules<spec::RandomBits> {
  static void infer(const spec::RandomBits& spec, Arrays /*inputs*/, Layouts& outputs) {
    const int64_t bytes = divide_up(spec.count, 8) + spec::RandomBits::kPaddingBytes;
    outputs.push_back(Layout::row_major({bytes}, DType::kUInt8));
  }
};

template <>
struct Rules<spec::ScaleByBits> {
  static void infer(const spec::ScaleByBits& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major(inputs[0].shape(), inputs[0].dtype()));
  }
  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::ScaleByBits& spec, Backward& backward) {
    backward.set(0, scale_by_bits(backward.gradient(), backward.input(1), spec.scale));
  }
};

namespace {

// A mask in the data's order multiplies fastest, so a key's pattern depends on the strides.
Array keyed_mask(const Layout& layout, Device device, double p) {
  const auto draw = [&](double value) {
    return apply_one(spec::RandomFill{spec::RandomFill::Distribution::kMask, 1 - p, value,
                                      Layout{layout.shape, layout.strides, DType::kFloat32}},
                     {next_random_key(device)});
  };
  const double scale = 1 / (1 - p);
  return layout.dtype == DType::kFloat32 ? draw(scale) : copy_as(draw(1), layout) * scale;
}

// `kept` lacks only its count.
Array drop(const Array& data, double p, const Ints& shared_axes, spec::RandomBits kept) {
  if (p == 0) return data;
  require(is_floating(data.dtype()), "expected a floating dtype, got {}", data.dtype());
  if (p == 1) return data * std::numeric_limits<double>::quiet_NaN();  // 0 / (1 - p), as in MXNet
  Shape shape = data.shape();
  for (const int64_t axis : normalize_axes(shared_axes, data.rank())) shape[axis] = 1;
  const Layout layout = Layout::in_order(shape, data.layout().axis_order(), data.dtype());
  if (!has_twisters(data.device())) return data * keyed_mask(layout, data.device(), p);

  kept.count = layout.size();
  const Array bits = draw_from_twisters(kept, data.device());
  const float share = 1 - static_cast<float>(p);
  const double scale = share > 0 && data.dtype() != DType::kFloat64 ? 1 / share : 1 / (1 - p);
  if (data.dtype() == DType::kFloat32 && shape == data.shape() && layout.is_row_major()) {
    return scale_by_bits(data, bits, scale);
  }
  const bool is_wide = data.dtype() == DType::kFloat64;
  const Array ones = full(shape, 1, DType::kFloat32, data.device());
  Array mask = scale_by_bits(ones, bits, is_wide ? 1 : scale);
  if (mask.layout() != layout) mask = copy_as(mask, layout);
  return data * (is_wide ? mask * scale : mask);
}

}  // namespace

Array scale_by_bits(const Array& data, const Array& bits, double scale) {
  const bool is_one_element =
      std::ranges::all_of(data.layout().strides, [](int64_t stride) { return stride == 0; });
  return apply_one(spec::ScaleByBits{scale}, {is_one_element ? data : row_major(data), bits});
}

Array dropout(const Array& data, double p, const Ints& shared_axes) {
  const float share = 1 - static_cast<float>(p);
  return drop(data, p, shared_axes,
              {.least = 0,
               .most = shared_axes.empty() ? share : std::nextafter(share, 0.0f),
               .is_wide = data.dtype() == DType::kFloat64 || data.dtype() == DType::kFloat16,
               .stream = spec::Stream::kLanes});
}

Array dropout_between_layers(const Array& data, double p) {
  return drop(data, p, {},
              {.least = static_cast<float>(p), .most = 1, .stream = spec::Stream::kSerial});
}

}  // namespace glueball

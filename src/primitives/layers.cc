// The rules of pooling and softmax.
#include "primitives/layers.h"

#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/primitive.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using PoolKind = spec::Pool::Kind;

// Where windows lie in an image that is padded enough to hold them all.
struct PaddedImage {
  PaddedImage(const Shape& image, const spec::Windows& windows, Device device)
      : shape(image),
        before(image.size(), 0),
        after(image.size(), 0),
        interior{{0, image[0]}, {0, image[1]}} {
    const int rank = static_cast<int>(windows.extent.size());
    for (int i = 0; i < rank; ++i) {
      const int64_t reach = (windows.count[i] - 1) * windows.stride[i] +
                            (windows.extent[i] - 1) * windows.dilation[i] + 1;
      before[i + 2] = windows.padding[i];
      shape[i + 2] = std::max(reach, windows.padding[i] + image[i + 2]);
      after[i + 2] = shape[i + 2] - image[i + 2] - windows.padding[i];
      interior.push_back({windows.padding[i], image[i + 2]});
      const Array taps = arange(0, windows.dilation[i], windows.extent[i], DType::kInt64, device);
      const Array starts = arange(0, windows.stride[i], windows.count[i], DType::kInt64, device);
      positions.push_back(along_axis(taps, i, 2 * rank) + along_axis(starts, rank + i, 2 * rank));
    }
  }

  Shape shape;
  Ints before;
  Ints after;
  Ranges interior;
  ArrayList positions;  // on each axis; they broadcast to (extent..., count...)
};

Shape pooled_shape(const Shape& image, const spec::Windows& windows) {
  Shape shape = {image[0], image[1]};
  shape.append(windows.count.begin(), windows.count.end());
  return shape;
}

// What a mean divides each window's sum by.
Array divisors(const spec::Pool& pool, const Shape& image, const Array& like) {
  const spec::Windows& windows = pool.windows;
  const int rank = static_cast<int>(windows.extent.size());
  Array product = Array::scalar(1, DType::kInt64, like.device());
  for (int i = 0; i < rank; ++i) {
    const int64_t margin = pool.kind == PoolKind::kMean ? windows.padding[i] : 0;
    const Array starts = arange(-windows.padding[i], windows.stride[i], windows.count[i],
                                DType::kInt64, like.device());
    const Array counted =
        minimum(starts + windows.extent[i], image[i + 2] + margin) - maximum(starts, -margin);
    product = product * along_axis(maximum(counted, 1), i, rank);
  }
  return cast(product, like.dtype());
}

bool is_mean(PoolKind kind) { return kind == PoolKind::kMean || kind == PoolKind::kMeanOfImage; }

}  // namespace

template <>
struct Rules<spec::PoolGradient> {
  static void infer(const spec::PoolGradient& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::channels_last(spec.input_shape, inputs[0].dtype()));
  }

  static ArrayList decompose(const spec::PoolGradient& spec, Arrays inputs) {
    const spec::Windows& windows = spec.pool.windows;
    const Shape& image = spec.input_shape;
    const int64_t tap_count = element_count(windows.extent);
    const Shape flat = {image[0], image[1], 1, element_count(windows.count)};
    Array gradient = inputs[0];
    if (is_mean(spec.pool.kind)) gradient = gradient / divisors(spec.pool, image, gradient);
    gradient = reshape(gradient, flat);
    if (spec.pool.kind == PoolKind::kMax) {
      const Array taps = arange(0, 1, tap_count, inputs[1].dtype(), gradient.device());
      const Array won = test(ElementOp::kEqual, reshape(inputs[1], flat), along_axis(taps, 2, 4));
      gradient = select(won, gradient, 0);
    }
    return {fold(broadcast_to(gradient, {flat[0], flat[1], tap_count, flat[3]}), windows, image)};
  }
};

template <>
struct Rules<spec::Pool> {
  static void infer(const spec::Pool& spec, Arrays inputs, Layouts& outputs) {
    const Shape shape = pooled_shape(inputs[0].shape(), spec.windows);
    outputs.push_back(Layout::channels_last(shape, inputs[0].dtype()));
    if (spec.gives_taps) outputs.push_back(Layout::channels_last(shape, spec.tap_dtype()));
  }

  static Saves saves(const spec::Pool& spec) {
    return spec.gives_taps ? Saves::kOutputs : Saves::kNothing;
  }
  static void gradient(const spec::Pool& spec, Backward& backward) {
    ArrayList inputs = {channels_last(backward.gradient())};
    if (spec.kind == PoolKind::kMax) {
      require(spec.gives_taps, "a maximum that kept no taps has no gradient");
      inputs.push_back(backward.output(1));
    }
    backward.set(0, apply_one(spec::PoolGradient{spec, backward.input(0).shape()}, inputs));
  }

  static ArrayList decompose(const spec::Pool& spec, Arrays inputs) {
    const Array& image = inputs[0];
    const Shape shape = pooled_shape(image.shape(), spec.windows);
    if (spec.kind != PoolKind::kMax) {
      const Array sums = reshape(sum(unfold(image, spec.windows, 0), {2}), shape);
      return {is_mean(spec.kind) ? sums / divisors(spec, image.shape(), sums) : sums};
    }
    const double lowest = image.dtype() == DType::kFloat64 ? std::numeric_limits<double>::lowest()
                                                           : std::numeric_limits<float>::lowest();
    const Array candidates = unfold(image, spec.windows, lowest);
    const Array taps = arg_reduce(Reduction::kMax, candidates, 2, true);
    ArrayList results = {reshape(take_along_axis(candidates, taps, 2, Bounds::kClip), shape)};
    if (spec.gives_taps) results.push_back(cast(reshape(taps, shape), spec.tap_dtype()));
    return results;
  }
};

template <>
struct Rules<spec::SoftmaxGradient> {
  static void infer(const spec::SoftmaxGradient&, Arrays inputs, Layouts& outputs) {
    outputs.push_back(inputs[1].layout());
  }

  static ArrayList decompose(const spec::SoftmaxGradient& spec, Arrays inputs) {
    const Array gradient = inputs[0] * spec.softmax.scale;
    const Array& output = inputs[1];
    const Ints axes = {spec.softmax.axis};
    if (spec.softmax.logarithm) return {gradient - exp(output) * sum(gradient, axes, true)};
    return {output * (gradient - sum(gradient * output, axes, true))};
  }
};

template <>
struct Rules<spec::Softmax> {
  static void infer(const spec::Softmax&, Arrays inputs, Layouts& outputs) {
    outputs.push_back(inputs[0].layout());
  }

  static constexpr Saves kSaves = Saves::kOutputs;
  static void gradient(const spec::Softmax& spec, Backward& backward) {
    const Array& output = backward.output();
    const Array gradient = with_strides_of(backward.gradient(), output.layout());
    backward.set(0, apply_one(spec::SoftmaxGradient{spec}, {gradient, output}));
  }

  static ArrayList decompose(const spec::Softmax& spec, Arrays inputs) {
    const Ints axes = {spec.axis};
    Array shifted = inputs[0] - stop_gradient(reduce(Reduction::kMax, inputs[0], axes, true));
    if (spec.scale != 1) shifted = shifted * spec.scale;
    const Array powers = exp(shifted);
    const Array total = sum(powers, axes, true);
    return {spec.logarithm ? shifted - log(total) : powers / total};
  }

  static std::string describe(const spec::Softmax& spec) {
    return spec.logarithm ? "log_softmax" : "softmax";
  }
};

Array along_axis(const Array& vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.size();
  return reshape(vector, shape);
}

Array unfold(const Array& image, const spec::Windows& windows, Scalar fill) {
  const PaddedImage padded(image.shape(), windows, image.device());
  const Array source =
      padded.shape == image.shape() ? image : pad(image, padded.before, padded.after, fill);
  return reshape(gather(source, padded.positions, 2, Bounds::kClip),
                 {image.extent(0), image.extent(1), element_count(windows.extent),
                  element_count(windows.count)});
}

Array fold(const Array& taps, const spec::Windows& windows, const Shape& shape) {
  const PaddedImage padded(shape, windows, taps.device());
  Shape spread = {shape[0], shape[1]};
  spread.append(windows.extent.begin(), windows.extent.end());
  spread.append(windows.count.begin(), windows.count.end());
  const Array sums = scatter(full(padded.shape, 0, taps.dtype(), taps.device()), padded.positions,
                             2, reshape(taps, spread), Combine::kAdd, Bounds::kClip);
  return slice(sums, padded.interior);
}

Array pool(const Array& image, PoolKind kind, const spec::Windows& windows) {
  require(is_floating(image.dtype()), "expected floating data, got {}", image.dtype());
  const bool gives_taps = kind == PoolKind::kMax && modes().recording && is_tracked(image);
  return apply_one(spec::Pool{kind, windows, gives_taps}, {channels_last(image)});
}

namespace {

Array apply_softmax(const Array& x, int64_t axis, bool logarithm, double scale) {
  require(is_floating(x.dtype()), "expected floating data, got {}", x.dtype());
  const spec::Softmax spec = {normalize_axis(axis, x.rank()), logarithm, std::abs(scale)};
  return apply_one(spec, {dense(scale < 0 ? -x : x)});
}

}  // namespace

Array softmax(const Array& x, int64_t axis, double scale) {
  return apply_softmax(x, axis, false, scale);
}

Array log_softmax(const Array& x, int64_t axis, double scale) {
  return apply_softmax(x, axis, true, scale);
}

}  // namespace glueball

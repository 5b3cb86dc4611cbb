#include "primitives/resampling.h"

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/layers.h"
#include "primitives/primitive.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using Method = spec::Resample::Method;

Layout with_extent(const Layout& layout, int axis, int64_t extent) {
  Shape shape = layout.shape;
  shape[axis] = extent;
  return Layout::in_order(shape, layout.axis_order(), layout.dtype);
}

Array with_margins(const spec::Resample& spec, const Array& x) {
  const int64_t extent = spec.input_extent;
  const auto margin = [&](int64_t count, bool is_before) {
    if (spec.method == Method::kReflect) {
      const int64_t first = is_before ? 1 : extent - 1 - count;
      return flip(slice_axis(x, spec.axis, first, first + count), {spec.axis});
    }
    const int64_t edge = is_before ? 0 : extent - 1;
    Shape shape = x.shape();
    shape[spec.axis] = count;
    return broadcast_to(slice_axis(x, spec.axis, edge, edge + 1), shape);
  };
  const int64_t after = spec.output_extent - extent - spec.before;
  return concatenate({margin(spec.before, true), x, margin(after, false)}, spec.axis);
}

// The first tap of every output, plus the second, and so on.
Array sum_of_taps(const spec::Resample& spec, const Array& x) {
  const int64_t count = spec.output_extent;
  std::vector<std::vector<spec::Resample::Tap>> taps(count);
  size_t most = 0;
  for (const spec::Resample::Tap& tap : spec.taps()) {
    taps[tap.output].push_back(tap);
    most = std::max(most, taps[tap.output].size());
  }
  Array result;
  std::vector<int64_t> positions(count);
  std::vector<double> weights(count);
  for (size_t k = 0; k < most; ++k) {
    for (int64_t i = 0; i < count; ++i) {
      positions[i] = taps[i][std::min(k, taps[i].size() - 1)].input;
      weights[i] = k < taps[i].size() ? taps[i][k].weight : 0;
    }
    const Array term =
        gather(x, {Array::from_vector(positions, {count}, x.device())}, spec.axis, Bounds::kClip);
    const Array weight = along_axis(
        cast(Array::from_vector(weights, {count}, x.device()), x.dtype()), spec.axis, x.rank());
    result = result ? multiply_add(term, weight, result) : term * weight;
  }
  return result;
}

Array rows_of(const Array& table, const Array& rows) {
  return gather(table, {rows}, 0, Bounds::kClip);
}

}  // namespace

template <>
struct Rules<spec::ResampleGradient> {
  static void infer(const spec::ResampleGradient& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(
        with_extent(inputs[0].layout(), spec.resample.axis, spec.resample.input_extent));
  }
  static constexpr Saves kSaves = Saves::kNothing;
  static void gradient(const spec::ResampleGradient& spec, Backward& backward) {
    backward.set(0, resample(backward.gradient(), {&spec.resample, 1}));
  }
};

template <>
struct Rules<spec::Resample> {
  static void infer(const spec::Resample& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(with_extent(inputs[0].layout(), spec.axis, spec.output_extent));
  }
  static constexpr Saves kSaves = Saves::kNothing;
  static void gradient(const spec::Resample& spec, Backward& backward) {
    backward.set(0, apply_one(spec::ResampleGradient{spec}, {dense(backward.gradient())}));
  }
  static ArrayList decompose(const spec::Resample& spec, Arrays inputs) {
    return {spec.pads() ? with_margins(spec, inputs[0]) : sum_of_taps(spec, inputs[0])};
  }
};

template <>
struct Rules<spec::ResampleTwice> {
  static void infer(const spec::ResampleTwice& spec, Arrays inputs, Layouts& outputs) {
    Layout layout = inputs[0].layout();
    for (const spec::Resample& step : {spec.first, spec.second}) {
      layout =
          with_extent(layout, step.axis, spec.is_gradient ? step.input_extent : step.output_extent);
    }
    outputs.push_back(layout);
  }
  static constexpr Saves kSaves = Saves::kNothing;
  static void gradient(const spec::ResampleTwice& spec, Backward& backward) {
    backward.set(0, apply_one(spec::ResampleTwice{spec.first, spec.second, !spec.is_gradient},
                              {dense(backward.gradient())}));
  }
  static ArrayList decompose(const spec::ResampleTwice& spec, Arrays inputs) {
    if (!spec.is_gradient) return {apply_one(spec.second, {apply_one(spec.first, inputs)})};
    const Array between = apply_one(spec::ResampleGradient{spec.second}, inputs);
    return {apply_one(spec::ResampleGradient{spec.first}, {between})};
  }
};

template <>
struct Rules<spec::BlendTableGradient> {
  static void infer(const spec::BlendTableGradient& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major({spec.rows, inputs[0].shape().back()}, inputs[0].dtype()));
  }
  static ArrayList decompose(const spec::BlendTableGradient& spec, Arrays inputs) {
    const Array& given = inputs[0];
    Array total = full({spec.rows, given.shape().back()}, 0, given.dtype(), given.device());
    for (int i = 1; i <= spec.taps; ++i) {
      total = scatter(total, {inputs[i]}, 0, given * expand_dims(inputs[spec.taps + i], -1),
                      Combine::kAdd, Bounds::kClip);
    }
    return {total};
  }
};

template <>
struct Rules<spec::BlendWeightGradients> {
  static void infer(const spec::BlendWeightGradients& spec, Arrays inputs, Layouts& outputs) {
    outputs.resize(spec.taps, Layout::row_major(inputs[1].shape(), inputs[0].dtype()));
  }
  static ArrayList decompose(const spec::BlendWeightGradients& spec, Arrays inputs) {
    ArrayList results;
    for (const Array& rows : inputs.subspan(1, spec.taps)) {
      results.push_back(sum(rows_of(inputs[0], rows) * inputs.back(), {-1}));
    }
    return results;
  }
};

template <>
struct Rules<spec::Blend> {
  static void infer(const spec::Blend& /*spec*/, Arrays inputs, Layouts& outputs) {
    const Array& table = inputs[0];
    require(inputs.back().dtype() == table.dtype(), "expected operands of one dtype, got {} and {}",
            table.dtype(), inputs.back().dtype());
    Shape shape = inputs[1].shape();
    shape.push_back(table.extent(1));
    outputs.push_back(Layout::row_major(shape, table.dtype()));
  }

  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::Blend& spec, Backward& backward) {
    const Array given = row_major(backward.gradient());
    if (backward.needs(0)) {
      ArrayList inputs = backward.inputs().to_list();
      const int64_t rows = std::exchange(inputs[0], given).extent(0);
      backward.set(0, apply_one(spec::BlendTableGradient{spec.taps, rows}, inputs));
    }
    const size_t first_weight = 1 + spec.taps;
    bool needs_weights = false;
    for (int i = 0; i < spec.taps; ++i) needs_weights |= backward.needs(first_weight + i);
    if (!needs_weights) return;
    ArrayList inputs(backward.inputs().begin(), backward.inputs().begin() + first_weight);
    inputs.push_back(given);
    const ArrayList results = apply_all(spec::BlendWeightGradients{spec.taps}, inputs);
    for (int i = 0; i < spec.taps; ++i) {
      if (backward.needs(first_weight + i)) backward.set(first_weight + i, results[i]);
    }
  }

  static ArrayList decompose(const spec::Blend& spec, Arrays inputs) {
    Array total;
    for (int i = 1; i <= spec.taps; ++i) {
      const Array values = rows_of(inputs[0], inputs[i]);
      const Array weight = expand_dims(inputs[spec.taps + i], -1);
      total = total ? multiply_add(values, weight, total) : values * weight;
    }
    return {total};
  }
};

Array resample(const Array& x, std::span<const spec::Resample> steps) {
  if (steps.empty()) return x;
  if (steps.size() == 1) return apply_one(steps[0], {dense(x)});
  return resample(apply_one(spec::ResampleTwice{steps[0], steps[1]}, {dense(x)}), steps.subspan(2));
}

Array blend(const Array& table, Arrays rows, Arrays weights) {
  ArrayList inputs = {row_major(table)};
  inputs.append(rows.begin(), rows.end());
  inputs.append(weights.begin(), weights.end());
  const std::span<Array> taps(inputs.begin() + 1, inputs.end());
  Shape shape;
  for (const Array& tap : taps) shape = broadcast_shapes(shape, tap.shape());
  for (Array& tap : taps) tap = row_major(broadcast_to(tap, shape));
  return apply_one(spec::Blend{static_cast<int>(rows.size())}, inputs);
}

}  // namespace glueball

// The rules of batch and layer normalisation.
#include "primitives/normalization.h"

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/layers.h"
#include "primitives/primitive.h"
#include "primitives/reduce.h"
#include "primitives/statistics.h"

namespace glueball {
namespace {

// Beside 16-bit data, vectors are float32.
Layout vector_layout(const Array& data, int axis) {
  return Layout::row_major({data.extent(axis)},
                           is_half(data.dtype()) ? DType::kFloat32 : data.dtype());
}

// Checks the operands of a norm, and lays the data out with `axis` fastest.
Array arrange_data(const Array& x, const Array& gamma, const Array& beta, int axis) {
  require(is_floating(x.dtype()), "expected floating data, got {}", x.dtype());
  const Layout expected = vector_layout(x, axis);
  for (const Array* vector : {&gamma, &beta}) {
    require(vector->shape() == expected.shape && vector->dtype() == expected.dtype,
            "expected gamma and beta to be {}, got {}", expected, *vector);
  }
  if (x.layout().is_dense() && (x.extent(axis) == 1 || x.layout().strides[axis] == 1)) return x;
  Ints order = other_axes({axis}, x.rank());
  order.push_back(axis);
  return with_strides_of(x, Layout::in_order(x.shape(), order, x.dtype()));
}

Array standardize(const Array& x, const Statistics& statistics) {
  return center_and_scale(x, statistics, 1 / statistics.deviation, scalar_like(0, x));
}

// Standardises over `axes`, then scales and shifts along `axis`. The result has gamma's dtype.
Array normalize(const Array& x, const Array& gamma, const Array& beta, const Ints& axes, int axis,
                double epsilon) {
  const Array wide = cast(x, gamma.dtype());
  return multiply_add(standardize(wide, statistics_of(wide, axes, epsilon)),
                      along_axis(gamma, axis, x.rank()), along_axis(beta, axis, x.rank()));
}

// The gradients of the data, gamma and beta of `normalize`.
ArrayList normalize_gradients(const Array& given, const Array& data, const Array& gamma,
                              const Ints& axes, int axis, double epsilon) {
  const Array gradient = cast(given, gamma.dtype());
  const Array x = cast(data, gamma.dtype());
  const Statistics statistics = statistics_of(x, axes, epsilon);
  const Array standard = standardize(x, statistics);
  const Array scaled = gradient * along_axis(gamma, axis, x.rank());
  const Array centered =
      scaled - mean(scaled, axes, true) - standard * mean(scaled * standard, axes, true);
  const Ints shared_axes = other_axes({axis}, x.rank());
  return {cast(centered / statistics.deviation, data.dtype()),
          sum(gradient * standard, shared_axes), sum(gradient, shared_axes)};
}

void infer_gradients(const Array& data, int axis, Layouts& outputs) {
  outputs = {data.layout(), vector_layout(data, axis), vector_layout(data, axis)};
}

std::string describe_fusion(std::string_view name, const spec::BatchNorm& norm) {
  return text("{}{}{}", name, norm.has_residual ? " +residual" : "", norm.has_relu ? " +relu" : "");
}

}  // namespace

template <>
struct Rules<spec::BatchMoments> {
  static void infer(const spec::BatchMoments& spec, Arrays inputs, Layouts& outputs) {
    outputs.resize(2, vector_layout(inputs[0], spec.axis));
  }

  static ArrayList decompose(const spec::BatchMoments& spec, Arrays inputs) {
    const Statistics result = statistics_of(inputs[0], other_axes({spec.axis}, inputs[0].rank()));
    const Shape shape = {inputs[0].extent(spec.axis)};
    return {reshape(result.mean, shape), reshape(result.variance, shape)};
  }
};

// Both decompositions compute the moments again, so that derivatives flow through them.
template <>
struct Rules<spec::BatchNormGradient> {
  static void infer(const spec::BatchNormGradient& spec, Arrays inputs, Layouts& outputs) {
    infer_gradients(inputs[1], spec.norm.axis, outputs);
    if (spec.reads_output()) outputs.push_back(inputs[1].layout());
  }

  static ArrayList decompose(const spec::BatchNormGradient& spec, Arrays inputs) {
    const spec::BatchNorm& norm = spec.norm;
    const Array& x = inputs[1];
    const Ints axes = other_axes({norm.axis}, x.rank());
    Array gradient = inputs[0];
    if (norm.has_relu) {
      const Array output = spec.reads_output()
                               ? inputs[6]
                               : normalize(x, inputs[4], inputs[5], axes, norm.axis, norm.epsilon);
      gradient = select(test(ElementOp::kGreater, output, 0), gradient, 0);
    }
    ArrayList results = normalize_gradients(gradient, x, inputs[4], axes, norm.axis, norm.epsilon);
    if (spec.reads_output()) results.push_back(gradient);
    return results;
  }

  static std::string describe(const spec::BatchNormGradient& spec) {
    return describe_fusion(spec::BatchNormGradient::kName, spec.norm);
  }
};

template <>
struct Rules<spec::BatchNorm> {
  static void infer(const spec::BatchNorm&, Arrays inputs, Layouts& outputs) {
    outputs.push_back(inputs[0].layout());
  }

  static Saves saves(const spec::BatchNorm& spec) {
    return spec::BatchNormGradient{spec}.reads_output() ? Saves::kBoth : Saves::kInputs;
  }
  static void gradient(const spec::BatchNorm& norm, Backward& backward) {
    const spec::BatchNormGradient spec = {norm};
    ArrayList inputs = {with_strides_of(backward.gradient(), backward.input(0).layout())};
    inputs.append(backward.inputs().begin(), backward.inputs().begin() + 5);
    if (spec.reads_output()) inputs.push_back(backward.output());
    const ArrayList results = apply_batch_norm_gradient(spec, inputs);
    backward.set(0, results[0]);
    backward.set(3, results[1]);
    backward.set(4, results[2]);
    if (norm.has_residual) backward.set(5, spec.reads_output() ? results[3] : inputs[0]);
  }

  static ArrayList decompose(const spec::BatchNorm& spec, Arrays inputs) {
    const Ints axes = other_axes({spec.axis}, inputs[0].rank());
    Array output = normalize(inputs[0], inputs[3], inputs[4], axes, spec.axis, spec.epsilon);
    if (spec.has_residual) output = output + cast(inputs[5], output.dtype());
    return {cast(spec.has_relu ? relu(output) : output, inputs[0].dtype())};
  }

  static std::string describe(const spec::BatchNorm& spec) {
    return describe_fusion(spec::BatchNorm::kName, spec);
  }
};

template <>
struct Rules<spec::LayerNormGradient> {
  static void infer(const spec::LayerNormGradient& spec, Arrays inputs, Layouts& outputs) {
    infer_gradients(inputs[1], spec.norm.axis, outputs);
  }

  static ArrayList decompose(const spec::LayerNormGradient& spec, Arrays inputs) {
    const int axis = spec.norm.axis;
    return normalize_gradients(inputs[0], inputs[1], inputs[2], {axis}, axis, spec.norm.epsilon);
  }
};

template <>
struct Rules<spec::LayerNorm> {
  static void infer(const spec::LayerNorm&, Arrays inputs, Layouts& outputs) {
    outputs.push_back(inputs[0].layout());
  }

  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::LayerNorm& spec, Backward& backward) {
    const Array& x = backward.input(0);
    const Array gradient = with_strides_of(backward.gradient(), x.layout());
    backward.results() = apply_all(spec::LayerNormGradient{spec}, {gradient, x, backward.input(1)});
  }

  static ArrayList decompose(const spec::LayerNorm& spec, Arrays inputs) {
    return {cast(normalize(inputs[0], inputs[1], inputs[2], {spec.axis}, spec.axis, spec.epsilon),
                 inputs[0].dtype())};
  }
};

Array apply_batch_norm(const spec::BatchNorm& spec, Arrays inputs) {
  return apply_one(spec, inputs);
}

ArrayList apply_batch_norm_gradient(const spec::BatchNormGradient& spec, Arrays inputs) {
  return apply_all(spec, inputs);
}

NormalizedBatch batch_norm(const Array& x, const Array& gamma, const Array& beta, int64_t axis,
                           double epsilon) {
  const spec::BatchNorm spec = {normalize_axis(axis, x.rank()), epsilon};
  const Array data = arrange_data(x, gamma, beta, spec.axis);
  const ArrayList statistics = apply_all(spec::BatchMoments{spec.axis}, {stop_gradient(data)});
  return {apply_batch_norm(spec,
                           {data, statistics[0], statistics[1], row_major(gamma), row_major(beta)}),
          {statistics[0], statistics[1]}};
}

Array layer_norm(const Array& x, const Array& gamma, const Array& beta, int64_t axis,
                 double epsilon) {
  const spec::LayerNorm spec = {normalize_axis(axis, x.rank()), epsilon};
  const Array data = arrange_data(x, gamma, beta, spec.axis);
  return apply_one(spec, {data, row_major(gamma), row_major(beta)});
}

}  // namespace glueball

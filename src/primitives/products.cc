// A convolution and its two gradients are each linear in both operands, and each one's gradients
// are the other two. So their rules are closed, and derivatives of every order exist.
#include "primitives/products.h"

#include <limits>

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/primitive.h"
#include "primitives/product_rules.h"
#include "primitives/reduce.h"
#include "primitives/views.h"

namespace glueball {
namespace {

using Activation = spec::Epilogue::Activation;
using Geometry = spec::ConvolutionGeometry;

constexpr int kImageChannelAxis = 1;

void check_dtypes(Arrays inputs) {
  for (const Array& input : inputs) {
    require(input.dtype() == inputs[0].dtype(), "expected operands of one dtype, got {} and {}",
            inputs[0].dtype(), input.dtype());
  }
}

void check_epilogue(const spec::Epilogue& epilogue, Arrays inputs, const Layout& output,
                    int channel_axis) {
  const size_t count = 2 + epilogue.input_count();
  require(inputs.size() == count, "expected {} operands, got {}", count, inputs.size());
  require(epilogue.activation == Activation::kNone || is_floating(output.dtype),
          "an activation needs floating operands, got {}", output.dtype);

  size_t next = 2;
  const auto check_vector = [&](const char* name) {
    const Layout& vector = inputs[next++].layout();
    const int64_t channels = output.shape[channel_axis];
    // On a CPU, plans give bfloat16 products float32 vectors.
    const bool is_wide = output.dtype == DType::kBFloat16 && vector.dtype == DType::kFloat32;
    if (!is_wide || !inputs[0].device().is_host()) check_dtypes({inputs[0], inputs[next - 1]});
    require(vector.rank() == 1 && vector.shape[0] == channels && vector.is_row_major(),
            "expected a contiguous {} of shape ({},), got shape {}", name, channels, vector.shape);
  };
  if (epilogue.has_scale) check_vector("scale");
  if (epilogue.has_bias) check_vector("bias");
  if (epilogue.has_residual) {
    check_dtypes({inputs[0], inputs[next]});
    const Layout& residual = inputs[next++].layout();
    require(residual == output, "expected a residual laid out like the output {}, got {}", output,
            residual);
  }
  if (epilogue.activation == Activation::kLeaky) check_vector("slope vector");
  if (epilogue.has_center) check_vector("center");
}

// Whether the gradient needs the bare product, which the kernel did not keep.
bool needs_recomputing(const spec::Epilogue& epilogue) {
  return epilogue.has_scale || epilogue.has_center ||
         (epilogue.activation != Activation::kNone && !is_relu(epilogue));
}

// Sets the gradients of the bias and the residual, and returns that of the bare product.
Array undo_epilogue(const spec::Epilogue& epilogue, Backward& backward, int channel_axis) {
  Array gradient = backward.gradient();
  if (is_relu(epilogue)) gradient = map(ElementOp::kReluGradient, {gradient, backward.output()});
  size_t next = 2;
  if (epilogue.has_bias) {
    Ints other_axes;
    for (int axis = 0; axis < gradient.rank(); ++axis) {
      if (axis != channel_axis) other_axes.push_back(axis);
    }
    if (backward.needs(next)) backward.set(next, sum(gradient, other_axes));
    ++next;
  }
  if (epilogue.has_residual && backward.needs(next)) backward.set(next, gradient);
  return gradient;
}

Array transposed(const Array& matrices) { return swap_axes(matrices, -1, -2); }

// a times b, column-major if `like` is: a transposed weight's gradient then needs no copy.
Array matmul_like(const Array& like, const Array& a, const Array& b) {
  const Ints& strides = like.layout().strides;
  const bool is_column_major = strides[like.rank() - 2] == 1 && strides.back() > 1;
  return is_column_major ? transposed(matmul(transposed(b), transposed(a))) : matmul(a, b);
}

Array apply_matmul(const Array& a, const Array& b, const Epilogue& epilogue) {
  ArrayList inputs;  // a braced list would count each reference twice, atomically
  inputs.push_back(a);
  inputs.push_back(b);
  const spec::MatMul spec{
      attach_epilogue(epilogue, inputs, [&] { return matmul_layout(a, b, a.dtype()); })};
  return apply_one(spec, inputs);
}

void check_floating(Arrays inputs) {
  check_dtypes(inputs.first(2));
  require(is_floating(inputs[0].dtype()), "a convolution needs floating operands, got {}",
          inputs[0].dtype());
}

void check_output_gradient(const Array& gradient, const Shape& input, const Shape& weight,
                           const Geometry& geometry) {
  const Shape expected = convolution_shape(input, weight, geometry);
  require(gradient.shape() == expected,
          "a convolution of shape {} by a weight {} gives shape {}, but got shape {}", input,
          weight, expected, gradient.shape());
}

// An array of too low a rank is left for `infer` to refuse.
Array as_image(const Array& x) { return x.rank() >= 3 ? channels_last(x) : x; }

}  // namespace

template <>
struct Rules<spec::MatMul> {
  static void infer(const spec::MatMul& spec, Arrays inputs, Layouts& outputs) {
    const Array& a = inputs[0];
    const Array& b = inputs[1];
    check_matrices(a, b);
    require(a.rank() == b.rank() &&
                std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin()),
            "expected equal batch axes, got shapes {} and {}", a.shape(), b.shape());
    check_dtypes(inputs.first(2));
    check_epilogue(spec.epilogue, inputs, outputs.emplace_back(matmul_layout(a, b, a.dtype())),
                   a.rank() - 1);
  }

  static Saves saves(const spec::MatMul& spec) {
    return is_relu(spec.epilogue) ? Saves::kBoth : Saves::kInputs;
  }

  static void gradient(const spec::MatMul& spec, Backward& backward) {
    const Array& a = backward.input(0);
    const Array& b = backward.input(1);
    const int column_axis = a.rank() - 1;
    if (needs_recomputing(spec.epilogue)) {
      const auto unfused = [&](Arrays inputs) -> ArrayList {
        return {apply_epilogue(spec.epilogue, matmul(inputs[0], inputs[1]), inputs, column_axis)};
      };
      return differentiate_through(unfused, backward);
    }
    const Array gradient = undo_epilogue(spec.epilogue, backward, column_axis);
    if (backward.needs(0)) backward.set(0, matmul_like(a, gradient, transposed(b)));
    if (backward.needs(1)) backward.set(1, matmul_like(b, transposed(a), gradient));
  }

  static std::string describe(const spec::MatMul& spec) {
    return describe_product(spec::MatMul::kName, spec.epilogue);
  }
};

template <>
struct Rules<spec::Convolution> {
  static void infer(const spec::Convolution& spec, Arrays inputs, Layouts& outputs) {
    check_floating(inputs);
    const Shape shape = convolution_shape(inputs[0].shape(), inputs[1].shape(), spec.geometry);
    outputs.push_back(Layout::channels_last(shape, inputs[0].dtype()));
    check_epilogue(spec.epilogue, inputs, outputs[0], kImageChannelAxis);
  }

  static Saves saves(const spec::Convolution& spec) {
    return is_relu(spec.epilogue) ? Saves::kBoth : Saves::kInputs;
  }

  static void gradient(const spec::Convolution& spec, Backward& backward) {
    if (needs_recomputing(spec.epilogue)) {
      const auto unfused = [&](Arrays inputs) -> ArrayList {
        const Array product = convolution(inputs[0], inputs[1], spec.geometry);
        return {apply_epilogue(spec.epilogue, product, inputs, kImageChannelAxis)};
      };
      return differentiate_through(unfused, backward);
    }
    const Array& input = backward.input(0);
    const Array& weight = backward.input(1);
    const Array gradient = channels_last(undo_epilogue(spec.epilogue, backward, kImageChannelAxis));
    // The weight's gradient goes first, since it may be the input's last use.
    if (backward.needs(1)) {
      backward.set(1, convolution_weight_gradient(input, gradient, spec.geometry, weight.shape()));
    }
    if (backward.needs(0)) {
      backward.set(0, convolution_input_gradient(gradient, weight, spec.geometry, input.shape()));
    }
  }

  static std::string describe(const spec::Convolution& spec) {
    return describe_product(spec::Convolution::kName, spec.epilogue);
  }
};

template <>
struct Rules<spec::ConvolutionInputGradient> {
  static void infer(const spec::ConvolutionInputGradient& spec, Arrays inputs, Layouts& outputs) {
    check_floating(inputs);
    check_output_gradient(inputs[0], spec.input_shape, inputs[1].shape(), spec.geometry);
    outputs.push_back(Layout::channels_last(spec.input_shape, inputs[0].dtype()));
  }

  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::ConvolutionInputGradient& spec, Backward& backward) {
    const Array image = channels_last(backward.gradient());
    const Array& weight = backward.input(1);
    if (backward.needs(0)) backward.set(0, convolution(image, weight, spec.geometry));
    if (backward.needs(1)) {
      backward.set(
          1, convolution_weight_gradient(image, backward.input(0), spec.geometry, weight.shape()));
    }
  }
};

template <>
struct Rules<spec::ConvolutionWeightGradient> {
  static void infer(const spec::ConvolutionWeightGradient& spec, Arrays inputs, Layouts& outputs) {
    check_floating(inputs);
    check_output_gradient(inputs[1], inputs[0].shape(), spec.weight_shape, spec.geometry);
    outputs.push_back(Layout::row_major(spec.weight_shape, inputs[0].dtype()));
  }

  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::ConvolutionWeightGradient& spec, Backward& backward) {
    const Array weight = row_major(backward.gradient());
    const Array& input = backward.input(0);
    if (backward.needs(0)) {
      backward.set(
          0, convolution_input_gradient(backward.input(1), weight, spec.geometry, input.shape()));
    }
    if (backward.needs(1)) backward.set(1, convolution(input, weight, spec.geometry));
  }
};

Array matmul(const Array& a, const Array& b, const Epilogue& epilogue) {
  if (a.rank() == 2 && b.rank() == 2) return apply_matmul(a, b, epilogue);
  return with_common_batch(a, b, epilogue, apply_matmul);
}

Shape convolution_shape(const Shape& input, const Shape& weight, const Geometry& geometry) {
  const size_t axes = geometry.stride.size();
  require(
      axes >= 1 && axes <= 3 && geometry.padding.size() == axes && geometry.dilation.size() == axes,
      "expected a stride, padding and dilation for each of 1 to 3 axes, got {}, {} and {}",
      geometry.stride, geometry.padding, geometry.dilation);
  require(input.size() == axes + 2 && weight.size() == axes + 2,
          "a {}-D convolution needs an input and a weight of rank {}, got shapes {} and {}", axes,
          axes + 2, input, weight);
  const int64_t groups = geometry.groups;
  require(groups >= 1 && input[1] % groups == 0 && weight[0] % groups == 0,
          "cannot divide {} channels and {} filters into {} groups", input[1], weight[0], groups);
  require(
      weight[1] == input[1] / groups,
      "expected a weight with {} channels for an input of shape {} in {} group(s), got shape {}",
      input[1] / groups, input, groups, weight);

  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();  // products cannot overflow
  Shape output{input[0], weight[0]};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t window = weight[axis + 2];
    const int64_t stride = geometry.stride[axis];
    const int64_t padding = geometry.padding[axis];
    const int64_t dilation = geometry.dilation[axis];
    require(window >= 1 && window <= kLimit, "expected a window with elements, got a weight {}",
            weight);
    require(stride >= 1 && stride <= kLimit, "expected a positive 32-bit stride, got {}",
            geometry.stride);
    require(dilation >= 1 && dilation <= kLimit, "expected a positive 32-bit dilation, got {}",
            geometry.dilation);
    require(padding >= 0 && padding <= kLimit, "expected a non-negative 32-bit padding, got {}",
            geometry.padding);
    const int64_t slack = input[axis + 2] + 2 * padding - (window - 1) * dilation - 1;
    require(slack >= 0,
            "the window of a weight {} with dilation {} exceeds an input {} with padding {}",
            weight, geometry.dilation, input, geometry.padding);
    output.push_back(slack / stride + 1);
  }
  return output;
}

Array convolution(const Array& input, const Array& weight, const Geometry& geometry,
                  const Epilogue& epilogue) {
  ArrayList inputs{as_image(input), row_major(weight)};
  const spec::Epilogue attached = attach_epilogue(epilogue, inputs, [&] {
    const Shape shape = convolution_shape(input.shape(), weight.shape(), geometry);
    return Layout::channels_last(shape, input.dtype());
  });
  return apply_one(spec::Convolution{geometry, attached}, inputs);
}

Array convolution_input_gradient(const Array& output_gradient, const Array& weight,
                                 const Geometry& geometry, const Shape& input_shape) {
  return apply_one(spec::ConvolutionInputGradient{geometry, input_shape},
                   {as_image(output_gradient), row_major(weight)});
}

Array convolution_weight_gradient(const Array& input, const Array& output_gradient,
                                  const Geometry& geometry, const Shape& weight_shape) {
  return apply_one(spec::ConvolutionWeightGradient{geometry, weight_shape},
                   {as_image(input), as_image(output_gradient)});
}

}  // namespace glueball

// Matrix products and convolutions. Operands may have any strides.
#pragma once

#include "core/specs/products.h"
#include "glueball/array.h"

namespace glueball {

// The operands of a `spec::Epilogue`; null ones are left out. Vectors have one entry a channel.
struct Epilogue {
  Array scale;
  Array bias;
  Array residual;
  spec::Epilogue::Activation activation = spec::Epilogue::Activation::kNone;
  float low = 0;
  float high = 0;
  Array slopes;
  float slope = 0;
  float intercept = 0;
  Array center;
};

// Both have rank 2 or more, and their batch axes broadcast.
Array matmul(const Array& a, const Array& b, const Epilogue& epilogue = {});

// Shapes are (batch, channels, spatial...) and (filters, channels / groups, window...).
Shape convolution_shape(const Shape& input, const Shape& weight,
                        const spec::ConvolutionGeometry& geometry);
Array convolution(const Array& input, const Array& weight,
                  const spec::ConvolutionGeometry& geometry, const Epilogue& epilogue = {});
Array convolution_input_gradient(const Array& output_gradient, const Array& weight,
                                 const spec::ConvolutionGeometry& geometry,
                                 const Shape& input_shape);
Array convolution_weight_gradient(const Array& input, const Array& output_gradient,
                                  const spec::ConvolutionGeometry& geometry,
                                  const Shape& weight_shape);

}  // namespace glueball

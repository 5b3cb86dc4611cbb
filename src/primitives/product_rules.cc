#include "primitives/product_rules.h"

#include <limits>

#include "core/check.h"
#include "primitives/elementwise.h"

namespace glueball {
namespace {

using Activation = spec::Epilogue::Activation;

// The batch shape to which those of both operands broadcast.
Shape common_batch(const Array& a, const Array& b) {
  const int rank = std::max(a.rank(), b.rank());
  Shape batch;
  for (int axis = -rank; axis < -2; ++axis) {
    const int64_t of_a = -axis <= a.rank() ? a.extent(axis) : 1;
    const int64_t of_b = -axis <= b.rank() ? b.extent(axis) : 1;
    require(of_a == of_b || of_a == 1 || of_b == 1,
            "cannot multiply shapes {} and {}: their batch axes do not broadcast", a.shape(),
            b.shape());
    batch.push_back(of_a == 1 ? of_b : of_a);
  }
  return batch;
}

Shape batch_of_matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

bool is_relu(const spec::Epilogue& epilogue) {
  return epilogue.activation == Activation::kClip && epilogue.low == 0 &&
         epilogue.high == std::numeric_limits<float>::infinity();
}

std::string describe_product(std::string_view name, const spec::Epilogue& epilogue) {
  std::string result(name);
  if (epilogue.has_center) result += "+center";
  if (epilogue.has_scale) result += "+scale";
  if (epilogue.has_bias) result += "+bias";
  if (epilogue.has_residual) result += "+residual";
  if (epilogue.activation == Activation::kClip) result += is_relu(epilogue) ? "+relu" : "+clip";
  if (epilogue.activation == Activation::kLeaky) result += "+leaky";
  if (epilogue.activation == Activation::kGelu) result += "+gelu";
  if (epilogue.activation == Activation::kSwish) result += "+swish";
  if (epilogue.activation == Activation::kHardSwish) result += "+hard_swish";
  return result;
}

Array apply_epilogue(const spec::Epilogue& epilogue, Array result, Arrays inputs,
                     int channel_axis) {
  Shape vector_shape(result.rank() - channel_axis, 1);
  vector_shape[0] = result.extent(channel_axis);
  size_t next = 2;
  const auto next_vector = [&] { return reshape(inputs[next++], vector_shape); };

  if (epilogue.has_center)
    result = result - reshape(inputs[1 + epilogue.input_count()], vector_shape);
  if (epilogue.has_scale) result = result * next_vector();
  if (epilogue.has_bias) result = result + next_vector();
  if (epilogue.has_residual) result = result + inputs[next++];
  switch (epilogue.activation) {
    case Activation::kNone:
      break;
    case Activation::kClip:
      return is_relu(epilogue) ? relu(result) : clip(result, epilogue.low, epilogue.high);
    case Activation::kLeaky:
      return map(ElementOp::kLeakyRelu, {result, next_vector()});
    case Activation::kGelu:
      return map(ElementOp::kGelu, {result});
    case Activation::kSwish:
      return result * sigmoid(result * epilogue.slope);
    case Activation::kHardSwish:
      return result * clip(multiply_add(result, epilogue.slope, epilogue.intercept), 0, 1);
  }
  return result;
}

void check_matrices(const Array& a, const Array& b) {
  require(a.rank() >= 2 && b.rank() >= 2, "expected matrices, got shapes {} and {}", a.shape(),
          b.shape());
  require(a.extent(-1) == b.extent(-2),
          "cannot multiply shapes {} and {}: the inner extents {} and {} differ", a.shape(),
          b.shape(), a.extent(-1), b.extent(-2));
}

Layout matmul_layout(const Array& a, const Array& b, DType dtype) {
  Shape shape = a.shape();
  shape.back() = b.extent(-1);
  return Layout::row_major(shape, dtype);
}

Array with_common_batch(const Array& a, const Array& b, const Epilogue& epilogue,
                        const Multiply& multiply) {
  check_matrices(a, b);
  const Shape batch = common_batch(a, b);
  const int64_t m = a.extent(-2);
  const int64_t k = a.extent(-1);
  const int64_t n = b.extent(-1);

  const bool shares_b = std::all_of(b.shape().begin(), b.shape().end() - 2,
                                    [](int64_t extent) { return extent == 1; });
  if (!shares_b) {
    const auto spread = [&](const Array& x) {
      const Shape shape = batch_of_matrices(batch, x.extent(-2), x.extent(-1));
      return x.shape() == shape ? x : broadcast_to(x, shape);
    };
    return multiply(spread(a), spread(b), epilogue);
  }

  // One tall product is quicker than many, and the gradient of `b` then needs no sum over a batch.
  const Shape shape = batch_of_matrices(batch, m, n);
  const int64_t rows = element_count(batch) * m;
  Epilogue flat = epilogue;
  if (flat.residual) flat.residual = reshape(broadcast_to(flat.residual, shape), {rows, n});
  const Array matrix = b.rank() == 2 ? b : reshape(b, {k, n});
  return reshape(multiply(reshape(a, {rows, k}), matrix, flat), shape);
}

}  // namespace glueball

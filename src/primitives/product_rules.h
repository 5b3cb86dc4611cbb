// What the rules of floating and integer products share.
#pragma once

#include <functional>

#include "primitives/copies.h"
#include "primitives/products.h"

namespace glueball {

bool is_relu(const spec::Epilogue& epilogue);
std::string describe_product(std::string_view name, const spec::Epilogue& epilogue);

// Appends the epilogue's operands to `inputs`, in the layouts that kernels expect.
template <class MakeOutputLayout>
spec::Epilogue attach_epilogue(const Epilogue& epilogue, ArrayList& inputs,
                               const MakeOutputLayout& output_layout) {
  if (epilogue.scale) inputs.push_back(row_major(epilogue.scale));
  if (epilogue.bias) inputs.push_back(row_major(epilogue.bias));
  if (epilogue.residual) {
    const Layout layout = output_layout();
    inputs.push_back(with_strides_of(broadcast_to(epilogue.residual, layout.shape), layout));
  }
  if (epilogue.slopes) inputs.push_back(row_major(epilogue.slopes));
  if (epilogue.center) inputs.push_back(row_major(epilogue.center));
  return {static_cast<bool>(epilogue.scale),
          static_cast<bool>(epilogue.bias),
          static_cast<bool>(epilogue.residual),
          epilogue.activation,
          epilogue.low,
          epilogue.high,
          epilogue.slope,
          epilogue.intercept,
          static_cast<bool>(epilogue.center)};
}

// The epilogue as separate primitives. Its operands follow the first two `inputs`.
Array apply_epilogue(const spec::Epilogue& epilogue, Array result, Arrays inputs, int channel_axis);

void check_matrices(const Array& a, const Array& b);
Layout matmul_layout(const Array& a, const Array& b, DType dtype);

// Broadcasts the batch axes, and has `multiply` take operands whose batch axes are equal.
using Multiply = std::function<Array(const Array& a, const Array& b, const Epilogue& epilogue)>;
Array with_common_batch(const Array& a, const Array& b, const Epilogue& epilogue,
                        const Multiply& multiply);

}  // namespace glueball

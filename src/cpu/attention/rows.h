// What attention does to single rows of its matrices, between its products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/specs/attention.h"

namespace glueball::cpu {

// Elements of float32 or bfloat16, or for reading also bool.
struct Line {
  std::byte* data;
  int64_t stride;
  DType dtype;
};

// The softmax of a row that comes in pieces.
struct RunningSoftmax {
  float highest;
  float total;  // of the powers so far, which are relative to `highest`
};

struct RowKernels {
  void (*read)(Line source, int64_t count, float* target);
  // `value` for each bit that is set, and 0 for the others: see `spec::RandomBits`.
  void (*read_bits)(const std::byte* bits, int64_t first, float value, int64_t count,
                    float* target);
  // Writes `factor * source`.
  void (*write)(const float* source, float factor, int64_t count, Line target);
  void (*adjust)(const spec::Adjustment& adjustment, const float* a, const float* b, int64_t count,
                 float* x);
  // Turns scores into powers. Returns the factor by which the earlier powers have to shrink.
  float (*exponentiate)(float* x, int64_t count, float scale, RunningSoftmax& softmax);
  // Turns the gradient of a softmax's output into that of its input.
  void (*differentiate)(const float* probabilities, float scale, int64_t count, float* gradient);
  // Makes words of two rows of bfloat16: see `products/narrow/dot_kernels.h`.
  void (*pair)(const uint16_t* first, const uint16_t* second, int64_t count, uint32_t* words);
};

// Those of the current SIMD target.
const RowKernels& row_kernels();

}  // namespace glueball::cpu

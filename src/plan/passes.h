// The optimisations of a lowered program. Each has a file of its own, and uses a `Rewriter`.
#pragma once

#include "plan/program.h"

namespace glueball::plan {

// Turns the int8 weights of files into `dequantize`.
void find_coded_weights(Program& program);
// Moves the residual addition and ReLU after a training BatchNorm into it, in both directions.
void fuse_batch_norms(Program& program);
// The same for a clip, such as ReLU6.
void fuse_clipped_norms(Program& program);
// Joins the two products and the softmax of attention, where the back end has a kernel for that.
void fuse_attention(Program& program);
// Writes int32 products that are only dequantized as float32 products of codes, so that they can
// take in their epilogues before `fuse_quantization` turns them back.
void open_integer_products(Program& program);
// Moves per-channel scales and shifts (so BatchNorm with stored statistics), residual additions and
// activations into the product before them. See also `gates.h`.
void fuse_epilogues(Program& program);
// Makes integer kernels of the products, pooling and sums between `dequantize` and `quantize`.
void fuse_quantization(Program& program);
// Follows channels through shuffles, splits and concatenations, and copies only those that a step
// reads. A convolution takes them in any order, with its weight rearranged to match.
void fold_shuffles(Program& program);
// Moves a factor for each channel from a large image to the small weight that it meets next.
void fold_channel_scales(Program& program);
// Joins the elementwise operations that remain, so that each group passes over memory once.
void fuse_maps(Program& program);
// Joins casts to and from bfloat16 with the copies, elementwise chains and layer norms beside them.
void fuse_casts(Program& program);
// Joins chains of convolutions, maxima and elementwise steps, so that the images between are not
// stored.
void run_depth_first(Program& program);
// Takes a large batch of images through runs of other int8 or bfloat16 steps a few at a time.
void split_batches(Program& program);

inline void optimize(Program& program) {
  find_coded_weights(program);
  fuse_batch_norms(program);
  fuse_clipped_norms(program);
  fuse_attention(program);
  open_integer_products(program);
  fuse_epilogues(program);
  fuse_quantization(program);
  fold_shuffles(program);
  fold_channel_scales(program);
  fuse_maps(program);
  fuse_casts(program);
  run_depth_first(program);
  split_batches(program);
}

}  // namespace glueball::plan

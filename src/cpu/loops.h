// Contiguous one-dimensional loops, from which all elementwise kernels are made.
//
// The scalar loops define every operation, on float64, int64 and uint64; other dtypes are widened
// to those. Vector loops are faster equivalents for what is common.
#pragma once

#include "core/specs/elementwise.h"

namespace glueball::cpu {

// Bit k of `flags` says that input k is repeated: it is one element, which stands for all `count`.
// The output may be the very memory of an input of its dtype that is not repeated.
using Loop = void (*)(const void* const* inputs, void* output, int64_t count, unsigned flags);
// A flag that lets the output bypass the caches: see `streaming.h`.
inline constexpr unsigned kStreamsOutput = 1U << 3;

// The dtype whose scalar loops serve `dtype`.
constexpr DType widest_of_kind(DType dtype) {
  if (is_floating(dtype)) return DType::kFloat64;
  return dtype == DType::kUInt64 ? dtype : DType::kInt64;
}

// These return null for what they lack. A test gives 0 or 1 in its operands' dtype.
Loop scalar_loop(ElementOp op, DType dtype);
Loop vector_loop(ElementOp op, DType dtype);
// Those of the vector loops that leave unusual operands to the scalar functions.
Loop function_loop(ElementOp op, DType dtype);
// A vector loop on float64, which is right only for operands and results that are float32.
Loop widened_loop(ElementOp op);
// From any dtype to a widest one, and back.
Loop scalar_cast_loop(DType from, DType to);
Loop vector_cast_loop(DType from, DType to);

}  // namespace glueball::cpu

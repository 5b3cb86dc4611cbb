// The microkernel behind every int8 and bfloat16 product. It is generic over one instruction: add
// to each 32-bit lane the dot product of two *words*.
//
// - A word is the two or four elements that are neighbours along the depth.
// - The left operand is rows of words. On the left a word always takes four bytes, so codes in
//   pairs have been widened to int16.
// - The right operand is packed as *panels* of `width` columns. A panel is a row of first sums, and
//   then a row of words for each word of the depth. Spare columns hold anything.
// - Sums of codes are int32, and exact. Those of bfloat16 are float32.
// - Everything here runs on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "glueball/dtype.h"

namespace glueball::cpu {

inline constexpr int64_t kWordBytes = 4;
inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kDotRows = 6;      // of a tile
inline constexpr int64_t kWidestDots = 64;  // every panel's width divides this

struct Finish;

// A left operand. Each row is made of one or more runs of words.
struct DotRows {
  static constexpr int64_t kOneRun[] = {0};

  const std::byte* data = nullptr;
  int64_t stride = 0;                       // in bytes, as are the others
  const int64_t* offsets = nullptr;         // of each row, in place of a stride
  std::span<const int64_t> runs = kOneRun;  // their offsets from a row's

  DotRows from(int64_t row) const {
    return {data + row * stride, stride, offsets != nullptr ? offsets + row : nullptr, runs};
  }
};

// sums[i * stride + j] = first[j] + (row i of `a`) . (column j of `b`), in whole vectors.
struct DotBlock {
  DotRows a;
  int64_t rows = 0;
  int64_t words = 0;             // of a run
  const std::byte* b = nullptr;  // a panel's rows of words
  int64_t columns = 0;
  const uint32_t* first = nullptr;
  uint32_t* sums = nullptr;
  int64_t stride = 0;
  // A plain one, which takes the sums from their registers. `sums` is then only room to work in.
  const Finish* finish = nullptr;
  int64_t channel = 0;  // these are as in `Sums`
  int64_t target = 0;
  int64_t target_stride = 0;
};

struct DotKernels {
  int64_t width;
  int64_t word_elements;
  int64_t right_bytes;  // of an element in a panel
  DType left;           // the instruction's elements: int8, uint8, int16 or bfloat16
  void (*multiply)(const DotBlock& block);
  int64_t finish_grain;  // of the columns of a block that has a `finish`, or 0 if none may

  int64_t left_bytes() const { return kWordBytes / word_elements; }
  int64_t words(int64_t depth) const { return (depth + word_elements - 1) / word_elements; }
  int64_t panel_row_bytes() const { return width * word_elements * right_bytes; }
  int64_t panel_bytes(int64_t depth) const {
    return width * kWordBytes + words(depth) * panel_row_bytes();
  }
  // What is added to left elements of `dtype` to give them the instruction's sign, which flips
  // their top bits. The first sums take its products away again.
  int32_t left_offset(DType dtype) const {
    if (word_elements != 4 || dtype == left) return 0;
    return left == DType::kUInt8 ? 128 : -128;
  }
  // Of a whole panel.
  DotBlock block(const std::byte* panel, int64_t depth) const {
    return {.words = words(depth),
            .b = panel + width * kWordBytes,
            .columns = width,
            .first = reinterpret_cast<const uint32_t*>(panel)};
  }
};

// The best for a right operand of codes. One that is kept is packed in the fewest bytes.
const DotKernels& code_dot_kernels(DType right, bool is_kept);
// For int16 on both sides.
const DotKernels& int16_dot_kernels();
// Null on a processor without an instruction for it.
const DotKernels* bfloat16_dot_kernels();

}  // namespace glueball::cpu

// Brings operands into the words that `DotKernels` take. All on the calling thread.
#pragma once

#include <cstring>
#include <string>

#include "cpu/products/narrow/dot_kernels.h"

namespace glueball::cpu {

// A matrix of int8, uint8 or bfloat16, by its *lines*: the rows of a left operand, or the columns
// of a right one. Strides are in bytes.
struct Lines {
  const std::byte* data = nullptr;  // null stands for zeros, in `copy`
  int64_t count = 0;
  int64_t depth = 0;
  int64_t line_stride = 0;
  int64_t depth_stride = 0;
  const std::byte* end = nullptr;  // of the array, up to which anything may be read
};

// Converts elements to those of one side of an instruction.
class WordMaker {
 public:
  // How far beyond a line's end its target may be spoilt.
  static constexpr int64_t kSlackBytes = 64;

  static WordMaker for_left(const DotKernels& kernels, DType source);
  static WordMaker for_right(const DotKernels& kernels, DType source);

  // The distance between rows of this depth that have their slack, and that fall on different sets
  // of the cache.
  static int64_t row_bytes(const DotKernels& kernels, int64_t depth);

  bool changes_nothing() const { return changes_nothing_; }
  // Lines whose elements are contiguous, to targets `stride` bytes apart.
  void copy(const Lines& lines, std::byte* target, int64_t stride) const {
    functions_.copy(lines, target, stride);
  }
  // These take any strides, and fill the last word of each line with zeros.
  void make_rows(const Lines& lines, std::byte* rows, int64_t stride) const;
  void make_columns(const Lines& lines, std::byte* rows, int64_t stride) const;

  struct Functions {
    void (*copy)(const Lines& lines, std::byte* target, int64_t stride);
    // Word `k` of line `i` goes to `target + k * word_stride + i * line_stride`.
    void (*scatter)(const Lines& lines, std::byte* target, int64_t word_stride,
                    int64_t line_stride);
    // Makes columns of lines that lie side by side.
    void (*interleave)(const Lines& lines, std::byte* rows, int64_t stride);
  };

 private:
  WordMaker(DType source, int64_t target_bytes, bool flips);

  Functions functions_;
  int64_t source_bytes_;
  int64_t target_bytes_;
  bool changes_nothing_;
};

// Fills one panel, for left operands of a given dtype.
class PanelPacker {
 public:
  PanelPacker(const DotKernels& kernels, DType left, DType right, int64_t depth);

  int64_t panel_bytes() const { return kernels_->panel_bytes(depth_); }
  // For `Packing::format`.
  std::string format() const;

  void pack(const Lines& columns, std::byte* panel) const;

  // The same from elements in any order. `fill` calls its argument with each element's place in the
  // depth, its column and its address. Those that it leaves out are zero.
  template <class Fill>
  void pack_elements(std::byte* panel, const Fill& fill) const {
    std::memset(panel, 0, panel_bytes());
    std::byte* rows = panel + kernels_->width * kWordBytes;
    const int shift = kernels_->word_elements == 4 ? 2 : 1;
    const auto fill_as = [&]<class Source, class Target>() {
      fill([=, width = kernels_->width](int64_t k, int64_t column, const void* element) {
        const int64_t place = (((k >> shift) * width + column) << shift) + (k & ((1 << shift) - 1));
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): codes are numbers
        reinterpret_cast<Target*>(rows)[place] = *static_cast<const Source*>(element);
      });
    };
    if (kernels_->right_bytes == 1) {
      fill_as.template operator()<int8_t, int8_t>();
    } else if (right_ == DType::kInt8) {
      fill_as.template operator()<int8_t, int16_t>();
    } else if (right_ == DType::kUInt8) {
      fill_as.template operator()<uint8_t, int16_t>();
    } else {
      fill_as.template operator()<int16_t, int16_t>();
    }
    set_first_sums(panel);
  }

 private:
  void set_first_sums(std::byte* panel) const;

  const DotKernels* kernels_;
  WordMaker words_;
  DType right_;
  int32_t left_offset_;
  int64_t depth_;
};

}  // namespace glueball::cpu

#include "cpu/block_copy.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/block_copy.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// Below this many elements, one plain loop beats choosing a better one.
constexpr int64_t kFewElements = 16;

template <class T>
HWY_NOINLINE void copy_elements(const T* source, BlockStrides from, T* target, BlockStrides to,
                                int64_t columns, int64_t rows) {
  if (columns < 4 && rows > columns) {
    std::swap(columns, rows);
    std::swap(from.column, from.row);
    std::swap(to.column, to.row);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* in = source + row * from.row;
    T* out = target + row * to.row;
#pragma GCC unroll 2
    for (int64_t i = 0; i < columns; ++i) out[i * to.column] = in[i * from.column];
  }
}

// Like `for_each_vector`, but the last whole vector overlaps the one before, since a partial store
// is slow on some processors.
template <class T, class Body>
HWY_INLINE void cover_row(int64_t columns, const Body& body) {
  if (columns < kLanesOf<T>) return body(0, columns);
  for (int64_t i = 0; i + kLanesOf<T> < columns; i += kLanesOf<T>) body(i, Whole());
  body(columns - kLanesOf<T>, Whole());
}

template <class T>
void copy_rows(const T* source, int64_t from, T* target, int64_t to, int64_t columns,
               int64_t rows) {
  constexpr int64_t kLongRow = 1024 / sizeof(T);
  for (int64_t row = 0; row < rows; ++row, source += from, target += to) {
    if (sizeof(T) != 4 || kLanesOf<T> == 1 || columns >= kLongRow) {
      std::memcpy(target, source, columns * sizeof(T));
    } else {
      cover_row<T>(columns, [&](int64_t i, auto part)
                                HWY_ATTR { store(load(source + i, part), target + i, part); });
    }
  }
}

template <class T>
void fill_rows(const T* source, int64_t from, T* target, int64_t to, int64_t columns,
               int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, source += from, target += to) {
    const Vec<T> value = splat(*source);
    cover_row<T>(columns, [&](int64_t i, auto part) HWY_ATTR { store(value, target + i, part); });
  }
}

// `source` is the last element of its row in memory. Rows have at least one vector.
template <class T>
void reverse_rows(const T* source, int64_t from, T* target, int64_t to, int64_t columns,
                  int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, source += from, target += to) {
    for (int64_t next = 0; next < columns; next += kLanesOf<T>) {
      const int64_t i = std::min(next, columns - kLanesOf<T>);
      store(hn::Reverse(Tag<T>(), load(source - i - (kLanesOf<T> - 1))), target + i);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Each round sorts lanes by one bit of their number, so log2(lanes) rounds transpose the square.
template <class T, int64_t kBit = 1>
HWY_INLINE void transpose_square(Vec<T> (&lines)[kLanesOf<T>]) {
  if constexpr (kBit < kLanesOf<T>) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanesOf<T>; ++i) {
      if ((i & kBit) != 0) continue;
      const Vec<T> first = lines[i];
      lines[i] = hn::ConcatEven(Tag<T>(), lines[i + kBit], first);
      lines[i + kBit] = hn::ConcatOdd(Tag<T>(), lines[i + kBit], first);
    }
    transpose_square<T, 2 * kBit>(lines);
  }
}

template <class T, bool kStreams = false>
HWY_NOINLINE void transpose_whole(const T* source, int64_t from, T* target, int64_t to) {
  Vec<T> lines[kLanesOf<T>];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanesOf<T>; ++i) lines[i] = load(source + i * from);
  transpose_square<T>(lines);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanesOf<T>; ++i) {
    if constexpr (kStreams) {
      hn::Stream(lines[i], Tag<T>(), target + i * to);
    } else {
      store(lines[i], target + i * to);
    }
  }
}

template <class T>
HWY_NOINLINE void transpose_part(const T* source, int64_t from, T* target, int64_t to,
                                 int64_t columns, int64_t rows) {
  constexpr int64_t kSide = kLanesOf<T>;
  T before[kSide * kSide];
  T after[kSide * kSide];
  for (int64_t i = 0; i < kSide; ++i) {
    store(i < columns ? load(source + i * from, rows) : splat(T{0}), before + i * kSide);
  }
  transpose_whole(before, kSide, after, kSide);
  for (int64_t i = 0; i < rows; ++i) store(load(after + i * kSide), target + i * to, columns);
}

// The source's columns and the target's rows are contiguous.
template <class T>
void transpose(const T* source, int64_t from, T* target, int64_t to, int64_t columns,
               int64_t rows) {
  constexpr int64_t kSide = kLanesOf<T>;
  const int64_t width = std::min(kSide, columns);
  const int64_t height = std::min(kSide, rows);
  for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
    const int64_t row = std::min(next_row, rows - height);
    for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
      const int64_t column = std::min(next_column, columns - width);
      const T* in = source + column * from + row;
      T* out = target + row * to + column;
      if (width == kSide && height == kSide) {
        transpose_whole(in, from, out, to);
      } else {
        transpose_part(in, from, out, to, width, height);
      }
    }
  }
}

// These two take at least one vector of pixels.
template <class T>
void split_three_channels(const T* pixels, T* planes, int64_t plane_stride, int64_t count) {
  for (int64_t next = 0; next < count; next += kLanesOf<T>) {
    const int64_t i = std::min(next, count - kLanesOf<T>);
    Vec<T> first, second, third;
    hn::LoadInterleaved3(Tag<T>(), pixels + 3 * i, first, second, third);
    store(first, planes + i);
    store(second, planes + plane_stride + i);
    store(third, planes + 2 * plane_stride + i);
  }
}

template <class T>
void join_three_channels(const T* planes, int64_t plane_stride, T* pixels, int64_t count) {
  for (int64_t next = 0; next < count; next += kLanesOf<T>) {
    const int64_t i = std::min(next, count - kLanesOf<T>);
    hn::StoreInterleaved3(load(planes + i), load(planes + plane_stride + i),
                          load(planes + 2 * plane_stride + i), Tag<T>(), pixels + 3 * i);
  }
}

#endif

template <class T>
void copy_block(const void* source_elements, BlockStrides from, void* target_elements,
                BlockStrides to, int64_t columns, int64_t rows) {
  const T* source = static_cast<const T*>(source_elements);
  T* target = static_cast<T*>(target_elements);
  if (columns * rows > kFewElements) {
    if (to.column != 1 && to.row == 1) {
      std::swap(columns, rows);
      std::swap(from.column, from.row);
      std::swap(to.column, to.row);
    }
    if (to.column == 1 && columns > 2) {
      if (from.column == 1) return copy_rows(source, from.row, target, to.row, columns, rows);
      if (from.column == 0) return fill_rows(source, from.row, target, to.row, columns, rows);
      if constexpr (sizeof(T) >= 4) {
        if (from.column == -1 && columns >= kLanesOf<T>) {
          return reverse_rows(source, from.row, target, to.row, columns, rows);
        }
      }
    }
#if HWY_TARGET != HWY_SCALAR
    if (to.column == 1 && from.row == 1) {
      if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
        if (rows == 3 && from.column == 3 && columns >= kLanesOf<T>) {
          return split_three_channels(source, target, to.row, columns);
        }
        if (columns == 3 && to.row == 3 && rows >= kLanesOf<T>) {
          return join_three_channels(source, from.column, target, rows);
        }
      }
      if constexpr (sizeof(T) >= 4) {
        if (std::min(columns, rows) >= 4) {
          return transpose(source, from.column, target, to.row, columns, rows);
        }
      }
    }
#endif
  }
  copy_elements(source, from, target, to, columns, rows);
}

// Transposes that write whole cache lines bypass the caches.
void stream_block(const void* source, BlockStrides from, void* target, BlockStrides to,
                  int64_t columns, int64_t rows) {
  using T = uint32_t;
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kLine = 64 / sizeof(T);
  constexpr int64_t kSide = kLanesOf<T>;
  if (from.row == 1 && to.column == 1 && from.column != 1 && to.row % kLine == 0 &&
      columns % kLine == 0 && rows % kSide == 0 && reinterpret_cast<uintptr_t>(target) % 64 == 0) {
    for (int64_t line = 0; line < columns; line += kLine) {
      for (int64_t row = 0; row < rows; row += kSide) {
        for (int64_t column = line; column < line + kLine; column += kSide) {
          transpose_whole<T, true>(static_cast<const T*>(source) + column * from.column + row,
                                   from.column, static_cast<T*>(target) + row * to.row + column,
                                   to.row);
        }
      }
    }
    return;
  }
#endif
  copy_block<T>(source, from, target, to, columns, rows);
}

}  // namespace

BlockCopy choose_block_copy(size_t element_bytes, bool streams) {
  switch (element_bytes) {
    case 1:
      return copy_block<uint8_t>;
    case 2:
      return copy_block<uint16_t>;
    case 4:
      return streams ? stream_block : copy_block<uint32_t>;
    default:
      return copy_block<uint64_t>;
  }
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(choose_block_copy);

BlockCopy block_copy_for(size_t element_bytes, bool streams) {
  return HWY_DYNAMIC_DISPATCH(choose_block_copy)(element_bytes, streams);
}

}  // namespace glueball::cpu
#endif

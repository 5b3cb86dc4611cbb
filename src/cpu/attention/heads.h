// What both directions of attention share. A *head* is one item of the batch. Each task works on
// one head at a time, and on a block of its queries whose scores stay in the cache.
#pragma once

#include <limits>
#include <utility>

#include "core/backend.h"
#include "core/thread_pool.h"
#include "cpu/attention/rows.h"
#include "cpu/products/narrow/dot_kernels.h"
#include "cpu/products/tiles.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {

inline constexpr int64_t kMostBlockRows = 144;
// It is finite, so that a piece of a row that is wholly masked gives zeros.
inline constexpr RunningSoftmax kNoScoresYet = {std::numeric_limits<float>::lowest(), 0};

bool supports_attention(const KernelRequest& request);

// The matrix of one head.
struct HeadMatrix {
  std::byte* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  DType dtype;

  Line line(int64_t row, int64_t column = 0) const {
    const int64_t offset = row * row_stride + column * column_stride;
    return {data + offset * static_cast<int64_t>(size_of(dtype)), column_stride, dtype};
  }
  HeadMatrix part(int64_t first_row, int64_t count) const {
    return {line(first_row).data, count, columns, row_stride, column_stride, dtype};
  }
  MatrixView floats() const {
    return {reinterpret_cast<const float*>(data), row_stride, column_stride};
  }
};

// Where the heads of a kernel's operands lie.
class Heads {
 public:
  explicit Heads(const KernelRequest& request);

  HeadMatrix input(const KernelArguments& arguments, size_t input, int64_t head) const {
    return at(input, const_cast<void*>(arguments.inputs[input]), head);
  }
  HeadMatrix output(const KernelArguments& arguments, size_t output, int64_t head) const {
    return at(input_count + output, arguments.outputs[output], head);
  }

  size_t input_count;
  int64_t count;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;

 private:
  struct Operand {
    Walk batch;
    HeadMatrix matrix;
  };
  HeadMatrix at(size_t operand, void* data, int64_t head) const;

  SmallVector<Operand, 4> operands_;
};

// How the queries of all heads are shared among threads. A head has `parts`, of whole blocks.
struct QueryDivision {
  QueryDivision(const Heads& heads, int64_t most_block_rows, int64_t parts_per_thread);

  // Calls `body(head, part, thread)`.
  template <class Body>
  void for_each_part(const Body& body) const {
    parallel_tasks(tasks, [&](int64_t task, int thread) {
      for (int64_t i = items * task / tasks; i < items * (task + 1) / tasks; ++i) {
        body(i / parts, i % parts, thread);
      }
    });
  }
  int64_t first_row(int64_t part) const {
    return std::min(queries, blocks * part / parts * block_rows);
  }
  int64_t threads() const { return tasks > 1 ? thread_count() : 1; }

  int64_t queries;
  int64_t block_rows;
  int64_t blocks;
  int64_t parts;
  int64_t items;
  int64_t tasks;
};

// The distance between rows of scratch: whole panels, and not a power of two, which would crowd a
// few of the cache's sets.
inline int64_t score_stride(int64_t keys) { return round_up(keys, kWidestPanel) + kLineFloats; }
inline int64_t padded_width(int64_t width) { return round_up(width, kLineFloats); }

// Cuts scratch into parts of whole cache lines.
class ScratchPlanner {
 public:
  int64_t add(int64_t floats) {
    return std::exchange(size_, size_ + round_up(floats, kLineFloats));
  }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

// A right operand that can be read in whole vectors, as panels of the widest kind.
struct Panels {
  const float* data;
  int64_t row_stride;
  int64_t panel_stride;
};

// Products and copies in float32, on the calling thread.
class BlockProducts {
 public:
  // Both need room for a row and a column of `padded_width`, or for whole panels.
  MatrixView copy_rows(const HeadMatrix& matrix, float* room) const;
  // `staging` holds a panel.
  Panels copy_transposed(const HeadMatrix& matrix, float* room, float* staging) const;
  Panels as_panels(MatrixView rows) const {
    return {rows.data, rows.row_stride, tiles.widest_panel};
  }
  // c = a b, or c += a b.
  void multiply(MatrixView a, Panels b, ProductExtents extents, float* c, int64_t c_stride,
                bool adds = false) const;
  void scale(float* x, float factor, int64_t count) const {
    rows.adjust({spec::Adjustment::Kind::kScale, factor}, nullptr, nullptr, count, x);
  }

  const TileKernels& tiles = tile_kernels();
  const RowKernels& rows = row_kernels();
  const DotKernels* dots = bfloat16_dot_kernels();
};

// Applies a list of adjustments to the rows of one head.
class Adjuster {
 public:
  // Its operands are the inputs from `next_input` on, which it advances.
  Adjuster(const RowKernels& kernels, const spec::Adjustments& adjustments, const Heads& heads,
           const KernelArguments& arguments, int64_t head, size_t& next_input);

  void operator()(float* x, int64_t query, int64_t first_key, int64_t count) const {
    if (!adjustments_.empty()) apply(x, query, first_key, count);
  }

 private:
  void apply(float* x, int64_t query, int64_t first_key, int64_t count) const;

  const RowKernels& kernels_;
  const spec::Adjustments& adjustments_;
  int64_t first_score_;  // of this head, among those of all
  int64_t keys_;
  SmallVector<HeadMatrix, 16> operands_;
};

}  // namespace glueball::cpu

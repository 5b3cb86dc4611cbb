#include "cpu/attention/heads.h"

#include "cpu/products/product.h"

namespace glueball::cpu {

bool supports_attention(const KernelRequest& request) {
  // Wider products gain nothing from staying in the cache, and longer sums would lose accuracy.
  constexpr int64_t kMostWidth = 512;
  constexpr int64_t kMostKeys = 1 << 18;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Layout& input = request.input(i);
    const bool is_real = input.dtype == DType::kFloat32 || input.dtype == DType::kBFloat16;
    const bool is_mask = i >= 3 && (input.dtype == DType::kBool || input.dtype == DType::kUInt8);
    if (input.size() == 0 || !(is_real || is_mask)) return false;
  }
  const Layout& values = request.input(2);
  return std::max(request.input(0).shape.back(), values.shape.back()) <= kMostWidth &&
         values.shape[values.rank() - 2] <= kMostKeys;
}

Heads::Heads(const KernelRequest& request) : input_count(request.inputs.size()) {
  const auto add = [&](const Layout& layout) {
    const int row = layout.rank() - 2;
    Operand& operand = operands_.emplace_back();
    for (int axis = 0; axis < row; ++axis) {
      operand.batch.nest({layout.shape[axis], layout.strides[axis]});
    }
    operand.matrix = {nullptr,
                      layout.shape[row],
                      layout.shape.back(),
                      layout.strides[row],
                      layout.shape.back() == 1 ? 1 : layout.strides.back(),
                      layout.dtype};
  };
  for (const Layout* input : request.inputs) add(*input);
  for (const Layout& output : request.outputs) add(output);
  count = operands_[0].batch.size();
  queries = operands_[0].matrix.rows;
  key_width = operands_[0].matrix.columns;
  keys = operands_[2].matrix.rows;
  value_width = operands_[2].matrix.columns;
}

HeadMatrix Heads::at(size_t operand, void* data, int64_t head) const {
  HeadMatrix matrix = operands_[operand].matrix;
  matrix.data = static_cast<std::byte*>(data) +
                operands_[operand].batch[head] * static_cast<int64_t>(size_of(matrix.dtype));
  return matrix;
}

QueryDivision::QueryDivision(const Heads& heads, int64_t most_block_rows, int64_t parts_per_thread)
    : queries(heads.queries) {
  // Each part copies the keys and values, which costs as much as several queries.
  constexpr int64_t kCopyRows = 8;
  constexpr int64_t kLeastPartRows = 4 * kTileRows;
  tasks = task_count_for(heads.count * (queries + kCopyRows) * heads.keys *
                         (heads.key_width + heads.value_width));
  const int64_t wanted = std::min(tasks, parts_per_thread * thread_count());
  parts = std::min(divide_up(wanted, heads.count), divide_up(queries, kLeastPartRows));
  blocks = round_up(divide_up(queries, most_block_rows), parts);
  block_rows = std::min(queries, round_up(divide_up(queries, blocks), kTileRows));
  blocks = divide_up(queries, block_rows);
  parts = std::min(parts, blocks);
  items = heads.count * parts;
  if (items <= 2 * tasks && tasks > 1) tasks = items;
}

MatrixView BlockProducts::copy_rows(const HeadMatrix& matrix, float* room) const {
  const int64_t stride = padded_width(matrix.columns);
  if (matrix.dtype == DType::kFloat32) {
    tiles.pack(matrix.floats(), matrix.rows, matrix.columns, stride, room, 0);
  } else {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      rows.read(matrix.line(row), matrix.columns, room + row * stride);
    }
  }
  return {room, stride};
}

Panels BlockProducts::copy_transposed(const HeadMatrix& matrix, float* room, float* staging) const {
  const int64_t width = tiles.widest_panel;
  for (int64_t first = 0; first < matrix.rows; first += width) {
    const HeadMatrix part = matrix.part(first, std::min(width, matrix.rows - first));
    const MatrixView source =
        part.dtype == DType::kFloat32 ? part.floats() : copy_rows(part, staging);
    tiles.pack(source.transposed(), part.columns, part.rows, width, room + first * part.columns, 0);
  }
  return {room, width, width * matrix.columns};
}

void BlockProducts::multiply(MatrixView a, Panels b, ProductExtents extents, float* c,
                             int64_t c_stride, bool adds) const {
  constexpr int64_t kMostDepth = 128;
  const auto list = [](int64_t count, int64_t stride, int64_t* offsets) {
    for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  };
  int64_t a_rows[kMostBlockRows];
  int64_t c_rows[kMostBlockRows];
  int64_t a_depths[kMostDepth];
  list(std::min(extents.rows, kMostBlockRows), a.row_stride, a_rows);
  list(std::min(extents.rows, kMostBlockRows), c_stride, c_rows);
  list(std::min(extents.depth, kMostDepth), a.column_stride, a_depths);
  PanelProduct block{
      .a_rows = a_rows, .a_depths = a_depths, .b_stride = b.row_stride, .c_rows = c_rows};
  for (int64_t row = 0; row < extents.rows; row += kMostBlockRows) {
    block.rows = std::min(kMostBlockRows, extents.rows - row);
    for (int64_t k = 0; k < extents.depth; k += kMostDepth) {
      block.depth = std::min(kMostDepth, extents.depth - k);
      block.a = a.from(row, k).data;
      block.b = b.data + k * b.row_stride;
      for (int64_t column = 0; column < extents.columns; column += tiles.widest_panel) {
        block.columns = std::min(tiles.widest_panel, extents.columns - column);
        block.c = c + row * c_stride + column;
        block.epilogue.residual = adds || k > 0 ? block.c : nullptr;
        block.upcoming = block.b + block.depth * b.row_stride;
        tiles.multiply(block);
        block.b += b.panel_stride;
      }
    }
  }
}

Adjuster::Adjuster(const RowKernels& kernels, const spec::Adjustments& adjustments,
                   const Heads& heads, const KernelArguments& arguments, int64_t head,
                   size_t& next_input)
    : kernels_(kernels),
      adjustments_(adjustments),
      first_score_(head * heads.queries * heads.keys),
      keys_(heads.keys) {
  for (const spec::Adjustment& adjustment : adjustments) {
    for (size_t i = 0; i < adjustment.operand_count(); ++i) {
      operands_.push_back(heads.input(arguments, next_input++, head));
    }
  }
}

void Adjuster::apply(float* x, int64_t query, int64_t first_key, int64_t count) const {
  constexpr int64_t kPiece = 512;
  alignas(64) float copies[2][kPiece];
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t piece = std::min(kPiece, count - done);
    const HeadMatrix* next = operands_.data();
    for (const spec::Adjustment& adjustment : adjustments_) {
      const float* operands[2] = {copies[0], copies[1]};
      for (size_t i = 0; i < adjustment.operand_count(); ++i) {
        const HeadMatrix& operand = *next++;
        if (adjustment.kind == spec::Adjustment::Kind::kDrop) {
          kernels_.read_bits(operand.data, first_score_ + query * keys_ + first_key + done,
                             adjustment.number, piece, copies[i]);
          continue;
        }
        const Line line = operand.line(query, first_key + done);
        if (line.dtype == DType::kFloat32 && line.stride == 1) {
          operands[i] = reinterpret_cast<const float*>(line.data);
        } else {
          kernels_.read(line, piece, copies[i]);
        }
      }
      kernels_.adjust(adjustment, operands[0], operands[1], piece, x + done);
    }
  }
}

}  // namespace glueball::cpu

// Batches of matrix products, with operands of any strides.
#include "core/accelerator.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {
namespace {

// One operand, in bytes.
struct Matrices {
  Matrices(const Layout& layout, int line_axis, int depth_axis) {
    const auto bytes = static_cast<int64_t>(size_of(layout.dtype));
    // A stride that means nothing is given as one element, which suits any loop.
    const auto stride = [&](int axis) {
      return layout.shape[axis] == 1 ? bytes : layout.strides[axis] * bytes;
    };
    for (int axis = 0; axis < layout.rank() - 2; ++axis) {
      batch.nest({layout.shape[axis], stride(axis)});
    }
    depth = layout.shape[layout.rank() + depth_axis];
    line_stride = stride(layout.rank() + line_axis);
    depth_stride = stride(layout.rank() + depth_axis);
    reach = reach_of(layout).second;
  }

  Lines lines(const std::byte* data, int64_t item, int64_t first, int64_t count) const {
    return {data + batch[item] + first * line_stride,
            count,
            depth,
            line_stride,
            depth_stride,
            data + reach};
  }

  Walk batch;
  int64_t depth;
  int64_t line_stride;
  int64_t depth_stride;
  int64_t reach;
};

Division::Extents extents_of(const KernelRequest& request) {
  const Layout& output = request.output();
  const int64_t rows = output.shape[output.rank() - 2];
  const int64_t columns = output.shape.back();
  return {output.size() / (rows * columns), rows, columns, request.input(0).shape.back()};
}

class MatrixProduct final : public DotProduct {
 public:
  MatrixProduct(const spec::Epilogue& epilogue, const KernelRequest& request,
                const DotKernels& kernels, Division::Extents extents)
      : DotProduct(epilogue, request, kernels, extents,
                   {extents.rows * extents.columns, extents.columns, 0},
                   request.is_constant(1) && extents.items == 1 ? std::optional<std::string>("")
                                                                : std::nullopt),
        left_(request.input(0), -2, -1),
        right_(request.input(1), -1, -2),
        has_words_(words_.changes_nothing() && left_.depth_stride == kernels.left_bytes() &&
                   extents.depth % kernels.word_elements == 0) {}

 private:
  void pack_panel(const std::byte* right, int64_t item, int64_t column, int64_t columns,
                  std::byte* panel) const override {
    packer_.pack(right_.lines(right, item, column, columns), panel);
  }

  void make_rows(const Operands& operands, const Division::Piece& piece,
                 std::byte* rows) const override {
    words_.make_rows(left_.lines(operands.left, piece.item, piece.row, piece.rows), rows,
                     row_bytes_);
  }

  std::optional<Rows> ready_rows(const Operands& operands,
                                 const Division::Piece& piece) const override {
    if (!has_words_) return std::nullopt;
    return Rows{left_.lines(operands.left, piece.item, piece.row, piece.rows).data,
                left_.line_stride};
  }

  Matrices left_;
  Matrices right_;
  bool has_words_;
};

}  // namespace

std::unique_ptr<Kernel> dot_matmul(const spec::Epilogue& epilogue, const KernelRequest& request,
                                   const DotKernels& kernels) {
  return std::make_unique<MatrixProduct>(epilogue, request, kernels, extents_of(request));
}

}  // namespace glueball::cpu

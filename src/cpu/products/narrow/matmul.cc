// Batches of matrix products, with operands of any strides.
#include "core/accelerator.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/narrow/placement.h"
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

// Whether the left operand's rows are words as they lie.
bool has_words(const Layout& left, const DotKernels& kernels) {
  return WordMaker::for_left(kernels, left.dtype).changes_nothing() && left.strides.back() == 1 &&
         left.shape.back() % kernels.word_elements == 0;
}

class MatrixProduct final : public DotProduct {
 public:
  MatrixProduct(const spec::Epilogue& epilogue, const KernelRequest& request,
                const DotKernels& kernels, Division::Extents extents)
      : DotProduct(epilogue, request, kernels, extents,
                   {extents.rows * extents.columns, extents.columns, 0},
                   !has_words(request.input(0), kernels)),
        left_(request.input(0), -2, -1),
        right_(request.input(1), -1, -2),
        has_words_(has_words(request.input(0), kernels)) {
    const bool is_kept = request.is_constant(1) && extents.items == 1;
    declare_product(is_kept ? std::optional<std::string>("") : std::nullopt,
                    has_words_ ? 0 : most_rows() * row_bytes_);
  }

  Placement placement(const Packing& /*packing*/) const override {
    Placement places{column_places(kernels_, 1, extents_.columns, extents_.depth),
                     depth_places(kernels_, extents_.depth)};
    if (right_.line_stride < right_.depth_stride) std::swap(places.rows, places.columns);
    return places;
  }

 private:
  void pack_panel(const std::byte* right, int64_t item, int64_t column, int64_t columns,
                  std::byte* panel) const override {
    packer_.pack(right_.lines(right, item, column, columns), panel);
  }

  DotRows find_rows(const Operands& operands, const Division::Piece& piece, std::byte* workspace,
                    bool has_them) const override {
    const Lines lines = left_.lines(operands.left, piece.item, piece.row, piece.rows);
    if (has_words_) return {lines.data, lines.line_stride};
    if (!has_them) words_.make_rows(lines, workspace, row_bytes_);
    return {workspace, row_bytes_};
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

// A reduction is a series of passes, each of which shortens one axis. A long axis is cut into
// chunks that the next pass combines, which keeps sums accurate and gives threads work. The cuts
// depend only on the layout, so results never depend on the threads.
#include "core/specs/reduce.h"

#include <cstdlib>

#include "core/axes.h"
#include "core/thread_pool.h"
#include "cpu/folds.h"
#include "cpu/registry.h"
#include "cpu/tiling.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kTileElements = 16384;
constexpr int64_t kTaskElements = 65536;
constexpr int64_t kWideTile = 4096;
constexpr int64_t kNarrowTile = 1024;  // if there are no chunks to share among threads

// The operands of a pass's space. The target has stride zero on the axes that are reduced.
constexpr size_t kSource = 0;
constexpr size_t kTarget = 1;

// Folds the first axis of its space, in chunks, for all positions on the other axes.
struct Pass {
  Pass(StridedSpace&& pass_space, int64_t chunk, int64_t chunk_stride)
      : space(std::move(pass_space)), chunk_stride(chunk_stride) {
    // Lines that lie side by side are taken many at once, to read whole rows.
    const bool reads_rows = std::abs(space.strides[kSource][0]) != 1;
    const int64_t lines = kTileElements / std::min(chunk, space.extents[0]);
    const bool has_chunks = space.extents[0] > chunk;
    tiling = Tiling(space, chunk,
                    reads_rows ? std::max(lines, has_chunks ? kWideTile : kNarrowTile) : lines);
  }

  FoldShape shape_of(int64_t length, int64_t count) const {
    const Ints& source = space.strides[kSource];
    return {length, source[0], count, source[1], space.strides[kTarget][1]};
  }
  FoldShape typical_shape() const { return shape_of(tiling.columns(), tiling.rows()); }

  void run(const void* source, size_t source_bytes, void* target, size_t target_bytes) const {
    parallel_for(tiling.count(), tiling.tiles_of(kTaskElements), [&](int64_t first, int64_t last) {
      Tile tile;
      for (int64_t index = first; index < last; ++index) {
        tiling.locate(space, index, tile);
        const int64_t chunk = tile.first_column == 0 ? 0 : tile.first_column / tiling.columns();
        const int64_t result = tile.offsets[kTarget] + chunk * chunk_stride;
        fold(static_cast<const std::byte*>(source) +
                 tile.offsets[kSource] * static_cast<int64_t>(source_bytes),
             static_cast<std::byte*>(target) + result * static_cast<int64_t>(target_bytes),
             shape_of(tile.columns, tile.rows));
      }
    });
  }

  StridedSpace space;
  Tiling tiling;
  int64_t chunk_stride;  // between the results of neighbouring chunks
  Fold fold = nullptr;
  int64_t scratch_offset = -1;  // of its target, unless that is the output
};

StridedSpace space_of(const KernelRequest& request) {
  const Layout* operands[] = {&request.input(0), &request.output()};
  return StridedSpace(operands);
}

// The longest axis that is still to be reduced. If there is none, it adds one of extent 1.
int next_axis(StridedSpace& space) {
  int longest = -1;
  for (int axis = 0; axis < space.rank(); ++axis) {
    if (space.strides[kTarget][axis] != 0) continue;
    if (longest < 0 || space.extents[axis] > space.extents[longest]) longest = axis;
  }
  if (longest >= 0) return longest;
  space.add_unit_axis();
  return space.rank() - 1;
}

// Puts `axis` first, and after it the fastest of those that are longer than 1.
void bring_forward(StridedSpace& space, int axis) {
  space.promote(axis, 0);
  for (int other = 1; other < space.rank(); ++other) {
    if (space.extents[other] > 1) return space.promote(other, 1);
  }
}

int64_t chunk_length(const StridedSpace& space, int axis) {
  int64_t faster = 1;
  for (int other = 0; other < axis; ++other) faster *= space.extents[other];
  return faster == 1 ? kTileElements : std::clamp<int64_t>(kTileElements / faster, 128, 1024);
}

Fold best_fold(Reduction reduction, DType dtype, const FoldShape& shape) {
  const Fold fold = vector_fold(reduction, dtype, shape);
  return fold != nullptr ? fold : scalar_fold(reduction, dtype);
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(Reduction reduction, const KernelRequest& request)
      : element_bytes_(size_of(request.output().dtype)) {
    const int64_t results = request.output().size();
    StridedSpace rest = space_of(request);
    for (bool is_last = false; !is_last;) {
      const int axis = next_axis(rest);
      const int64_t chunk = chunk_length(rest, axis);
      StridedSpace space = rest;
      rest.extents[axis] = divide_up(rest.extents[axis], chunk);
      const int64_t left = element_count(rest.extents);
      is_last = left == results;

      int64_t chunk_stride = 0;
      if (!is_last) {  // what is left goes to the scratch, dense and in the same order
        int64_t stride = 1;
        for (int i = 0; i < rest.rank(); ++i) {
          rest.strides[kSource][i] = stride;
          stride *= rest.extents[i];
        }
        space.strides[kTarget] = rest.strides[kSource];
        chunk_stride = std::exchange(space.strides[kTarget][axis], 0);
      }
      bring_forward(space, axis);
      Pass& pass = passes_.emplace_back(std::move(space), chunk, chunk_stride);
      pass.fold = best_fold(reduction, request.output().dtype, pass.typical_shape());
      if (!is_last) {
        pass.scratch_offset = scratch_bytes_;
        scratch_bytes_ += round_up(left * static_cast<int64_t>(element_bytes_), 64);
      }
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const KernelArguments& arguments) const override {
    const void* source = arguments.inputs[0];
    for (const Pass& pass : passes_) {
      void* target = pass.scratch_offset < 0
                         ? arguments.outputs[0]
                         : static_cast<std::byte*>(arguments.scratch) + pass.scratch_offset;
      pass.run(source, element_bytes_, target, element_bytes_);
      source = target;
    }
  }

 private:
  SmallVector<Pass, 1> passes_;
  size_t element_bytes_;
  int64_t scratch_bytes_ = 0;
};

std::unique_ptr<Kernel> one_fold(Fold fold, const FoldShape& shape) {
  return make_kernel([fold, shape](const KernelArguments& arguments) {
    fold(arguments.inputs[0], arguments.outputs[0], shape);
  });
}

std::unique_ptr<Kernel> prepare_reduce(const spec::Reduce& spec, const KernelRequest& request) {
  const Layout& input = request.input(0);
  const int64_t size = input.size();
  const int64_t results = request.output().size();
  if (size == 0) return one_fold(scalar_fold(spec.reduction, input.dtype), {0, 0, results, 0, 1});
  const bool repeats = repeats_one_element(input);
  if (results == 1 && size <= kTileElements && (repeats || input.is_dense())) {
    const FoldShape line{size, repeats ? 0 : 1, 1, 0, 0};
    return one_fold(best_fold(spec.reduction, input.dtype, line), line);
  }
  if (input.rank() == 1 && size <= kTileElements) {
    const FoldShape line{size, input.strides[0], 1, 0, 0};
    return one_fold(best_fold(spec.reduction, input.dtype, line), line);
  }
  return std::make_unique<ReduceKernel>(spec.reduction, request);
}

std::unique_ptr<Kernel> prepare_arg_reduce(const spec::ArgReduce& spec,
                                           const KernelRequest& request) {
  const DType dtype = request.input(0).dtype;
  StridedSpace space = space_of(request);
  bring_forward(space, next_axis(space));
  Pass pass(std::move(space), request.input(0).shape[spec.axis], 0);
  pass.fold = vector_search(spec.reduction, dtype, pass.typical_shape());
  if (pass.fold == nullptr) pass.fold = scalar_search(spec.reduction, dtype);
  return make_kernel([pass = std::move(pass), dtype](const KernelArguments& arguments) {
    pass.run(arguments.inputs[0], size_of(dtype), arguments.outputs[0], sizeof(int64_t));
  });
}

const Registration<spec::Reduce> kReduce(prepare_reduce, no_halves);
const Registration<spec::ArgReduce> kArgReduce(prepare_arg_reduce, no_halves);

}  // namespace
}  // namespace glueball::cpu

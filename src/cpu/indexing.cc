// Gathers, scatters and running sums. A selection first turns its positions into row numbers, in
// scratch, and then moves whole rows: so positions and elements need no joint instantiation.
#include "core/specs/indexing.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "core/axes.h"
#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kGrain = 1 << 14;  // elements that are worth a task

// Integers add alike whatever their sign, and unsigned ones may overflow.
template <class Function>
decltype(auto) visit_addable(DType dtype, Function&& function) {
  return is_floating(dtype) ? visit_real(dtype, function) : visit_width(dtype, function);
}

template <class T>
void add_rows(const T* a, const T* b, T* result, int64_t count) {
  constexpr int64_t kBlock = 32 / sizeof(T);  // a fixed length is vectorised at -O2
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    T sums[kBlock];
#pragma GCC unroll 8
    for (int64_t j = 0; j < kBlock; ++j) sums[j] = a[i + j] + b[i + j];
    std::memcpy(result + i, sums, sizeof(sums));
  }
  for (; i < count; ++i) result[i] = a[i] + b[i];
}

using PositionReader = void (*)(const void* positions, int64_t first, int64_t count, int64_t* out);

template <class T>
void read_positions(const void* positions, int64_t first, int64_t count, int64_t* out) {
  const T* source = static_cast<const T*>(positions) + first;
  for (int64_t i = 0; i < count; ++i) out[i] = convert<int64_t>(source[i]);
}

// Returns -1 for a position that is refused.
int64_t bring_into_bounds(int64_t position, int64_t extent, Bounds bounds) {
  if (position >= 0 && position < extent) [[likely]] {
    return position;
  }
  switch (bounds) {
    case Bounds::kClip:
      return position < 0 ? 0 : extent - 1;
    case Bounds::kWrap:
      return (position % extent + extent) % extent;
    case Bounds::kRaise:
      return position < 0 && position >= -extent ? position + extent : -1;
    default:
      return -1;
  }
}

// Sees the indexed array as (blocks, rows, width), and selects the same `count` rows in each block.
class RowSelection {
 public:
  RowSelection(const spec::Selection& selection, const Shape& shape, const KernelRequest& request)
      : bounds_(selection.bounds), first_axis_(selection.first_axis) {
    const int end_axis = selection.first_axis + selection.axes;
    blocks = extent_product(shape, 0, selection.first_axis);
    rows = extent_product(shape, selection.first_axis, end_axis);
    width = extent_product(shape, end_axis, static_cast<int>(shape.size()));
    count = request.input(0).size();
    for (int i = 0; i < selection.axes; ++i) {
      axes_.push_back({shape[first_axis_ + i],
                       visit_dtype(request.input(i).dtype,
                                   []<class T>() -> PositionReader { return read_positions<T>; })});
    }
    if (selection.is_per_line) {  // every element is a row of its own
      positions_per_line_ = request.input(0).shape[first_axis_];
      line_stride_ = width;
      rows *= blocks * width;
      blocks = width = 1;
    }
  }

  size_t scratch_bytes() const { return count * sizeof(int64_t); }

  // The selected rows, in scratch.
  const int64_t* resolve(const KernelArguments& arguments) const {
    auto* selected = static_cast<int64_t*>(arguments.scratch);
    std::atomic<bool> failed = false;
    parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
      if (resolve_range(arguments, begin, end, selected).axis >= 0) failed = true;
    });
    if (failed) {  // again in order, so that the error names the first
      const Refusal refusal = resolve_range(arguments, 0, count, selected);
      fail(ErrorKind::kIndex, "index {} is out of bounds for axis {} with size {}",
           refusal.position, first_axis_ + refusal.axis, axes_[refusal.axis].extent);
    }
    return selected;
  }

  int64_t blocks;
  int64_t rows;
  int64_t width;
  int64_t count;

 private:
  struct Axis {
    int64_t extent;
    PositionReader read;
  };
  struct Refusal {
    int axis = -1;
    int64_t position = 0;
  };

  Refusal resolve_range(const KernelArguments& arguments, int64_t begin, int64_t end,
                        int64_t* selected) const {
    constexpr int64_t kChunk = 256;
    int64_t positions[kChunk];
    for (int64_t first = begin; first < end; first += kChunk) {
      const int64_t length = std::min(kChunk, end - first);
      int64_t* row = selected + first;
      for (int axis = 0; axis < static_cast<int>(axes_.size()); ++axis) {
        const int64_t extent = axes_[axis].extent;
        axes_[axis].read(arguments.inputs[axis], first, length, positions);
        for (int64_t i = 0; i < length; ++i) {
          const int64_t position = bring_into_bounds(positions[i], extent, bounds_);
          if (position < 0) return {axis, positions[i]};
          row[i] = axis == 0 ? position : row[i] * extent + position;
        }
      }
    }
    if (positions_per_line_ != 0) place_in_lines(begin, end, selected);
    return {};
  }

  void place_in_lines(int64_t begin, int64_t end, int64_t* selected) const {
    const int64_t per_block = positions_per_line_ * line_stride_;
    const int64_t block_stride = axes_[0].extent * line_stride_;
    int64_t block_start = begin / per_block * block_stride;
    int64_t within_block = begin % per_block;
    int64_t line = begin % line_stride_;
    for (int64_t i = begin; i < end; ++i) {
      selected[i] = block_start + selected[i] * line_stride_ + line;
      if (++line == line_stride_) line = 0;
      if (++within_block == per_block) {
        within_block = 0;
        block_start += block_stride;
      }
    }
  }

  Bounds bounds_;
  int first_axis_;
  SmallVector<Axis, 2> axes_;
  int64_t positions_per_line_ = 0;  // 0 unless the selection is per line
  int64_t line_stride_ = 1;
};

template <class T>
void gather_rows(const T* source, const int64_t* selected, int64_t count, int64_t width, T* out) {
  if (width == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = source[selected[i]];
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(out + i * width, source + selected[i] * width, width * sizeof(T));
  }
}

std::unique_ptr<Kernel> prepare_gather(const spec::Gather& spec, const KernelRequest& request) {
  const size_t x = spec.selection.axes;
  const RowSelection s(spec.selection, request.input(x).shape, request);
  return visit_width(request.output().dtype, [&]<class T>() {
    const auto run = [s, x](const KernelArguments& arguments) {
      const int64_t* selected = s.resolve(arguments);
      parallel_for(s.blocks * s.count, kGrain / s.width, [&](int64_t begin, int64_t end) {
        while (begin < end) {
          const int64_t first = begin % s.count;
          const int64_t length = std::min(s.count - first, end - begin);
          gather_rows(arguments.input<T>(x) + begin / s.count * s.rows * s.width, selected + first,
                      length, s.width, arguments.output<T>() + begin * s.width);
          begin += length;
        }
      });
    };
    return make_kernel(run, s.scratch_bytes());
  });
}

template <class T, bool kAdds>
void update_rows(const RowSelection& s, const int64_t* selected, int64_t first, int64_t last,
                 const void* updates, void* block) {
  const int64_t width = s.width;
  for (int64_t i = 0, count = s.count; i < count; ++i) {
    if (selected[i] < first || selected[i] >= last) continue;
    const T* update = static_cast<const T*>(updates) + i * width;
    T* row = static_cast<T*>(block) + selected[i] * width;
    if constexpr (kAdds) {
      add_rows(row, update, row, width);
    } else if (width == 1) {
      *row = *update;
    } else {
      std::memcpy(row, update, width * sizeof(T));
    }
  }
}

// Each task owns a range of the output's rows and applies, in order, the updates that fall in it.
// So equal positions never race, and sums do not depend on the threads.
class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const spec::Scatter& spec, const KernelRequest& request)
      : selection_(spec.selection, spec.shape, request),
        updates_(spec.selection.axes),
        has_base_(request.inputs.size() > updates_ + 1),
        row_bytes_(selection_.width * size_of(request.output().dtype)) {
    const DType dtype = request.output().dtype;
    update_ = spec.combine == Combine::kAdd
                  ? visit_addable(dtype, []<class T>() -> Update { return update_rows<T, true>; })
                  : visit_width(dtype, []<class T>() -> Update { return update_rows<T, false>; });
  }

  size_t scratch_bytes() const override { return selection_.scratch_bytes(); }
  bool can_overwrite(size_t input) const override { return input == updates_ + 1; }

  void run(const KernelArguments& arguments) const override {
    const RowSelection& s = selection_;
    const int64_t* selected = s.resolve(arguments);
    const std::byte* base = has_base_ ? arguments.input<std::byte>(updates_ + 1) : nullptr;
    auto* output = arguments.output<std::byte>();
    // Every part of a block reads all the positions, which pays only if they are few for the work.
    const int64_t block_work = (s.count + (base == output ? 0 : s.rows)) * s.width;
    const bool splits =
        s.blocks < thread_count() && block_work > std::max(16 * s.count, 4 * kGrain);
    const int64_t parts = splits ? 2 * thread_count() : 1;
    parallel_for(s.blocks * parts, kGrain / (block_work + 1), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t block = task / parts;
        const int64_t first = s.rows * (task % parts) / parts;
        const int64_t last = s.rows * (task % parts + 1) / parts;
        const int64_t offset = (block * s.rows + first) * row_bytes_;
        if (base == nullptr) {
          std::memset(output + offset, 0, (last - first) * row_bytes_);
        } else if (base != output) {
          std::memcpy(output + offset, base + offset, (last - first) * row_bytes_);
        }
        update_(s, selected, first, last,
                arguments.input<std::byte>(updates_) + block * s.count * row_bytes_,
                output + block * s.rows * row_bytes_);
      }
    });
  }

 private:
  using Update = decltype(&update_rows<float, true>);

  RowSelection selection_;
  size_t updates_;  // the input's number
  bool has_base_;
  int64_t row_bytes_;
  Update update_;
};

std::unique_ptr<Kernel> prepare_scatter(const spec::Scatter& spec, const KernelRequest& request) {
  return std::make_unique<ScatterKernel>(spec, request);
}

bool supports_scatter(const spec::Scatter& spec, const KernelRequest& request) {
  return spec.combine == Combine::kReplace || !is_half(request.output().dtype);
}

// Writes the coordinates of the true elements of [first, end).
void list_nonzero(const uint8_t* mask, const Shape& shape, int64_t first, int64_t end,
                  int64_t* out) {
  constexpr int64_t kChunk = 256;
  const int64_t length = shape.back();
  Ints line(shape.size() - 1);
  for (int64_t line_start = 0, line_end = 0; first < end; first += kChunk) {
    // Without a branch, which a mask would defeat.
    int64_t found[kChunk];
    int64_t count = 0;
    for (int64_t i = first, last = std::min(first + kChunk, end); i < last; ++i) {
      found[count] = i;
      count += mask[i] != 0 ? 1 : 0;
    }
    if (line.empty()) {
      out = std::copy_n(found, count, out);
      continue;
    }
    for (const int64_t i : std::span(found, count)) {
      if (i >= line_end) {
        int64_t rest = i / length;
        line_start = rest * length;
        line_end = line_start + length;
        for (size_t axis = line.size(); axis-- > 0; rest /= shape[axis]) {
          line[axis] = rest % shape[axis];
        }
      }
      for (const int64_t coordinate : line) *out++ = coordinate;
      *out++ = i - line_start;
    }
  }
}

int64_t count_true(const uint8_t* mask, int64_t count) {
  constexpr int64_t kBlock = 128;  // a fixed length is vectorised at -O2
  int64_t total = 0;
  for (; count >= kBlock; count -= kBlock, mask += kBlock) {
    uint8_t found = 0;
    for (int64_t i = 0; i < kBlock; ++i) found += mask[i] != 0 ? 1 : 0;
    total += found;
  }
  return total + count - std::count(mask, mask + count, 0);
}

// Pieces are counted first, so that each knows where its results start.
std::unique_ptr<Kernel> prepare_nonzero(const spec::NonZero& /*spec*/,
                                        const KernelRequest& request) {
  const int64_t size = request.input(0).size();
  const int64_t pieces = divide_up(size, kGrain);
  const auto run = [=, shape = request.input(0).shape](const KernelArguments& arguments) {
    const auto* mask = arguments.input<uint8_t>(0);
    auto* starts = static_cast<int64_t*>(arguments.scratch);
    parallel_tasks(pieces, [&](int64_t piece, int /*thread*/) {
      starts[piece] = count_true(mask + piece * kGrain, std::min(kGrain, size - piece * kGrain));
    });
    std::exclusive_scan(starts, starts + pieces, starts, int64_t{0});
    parallel_tasks(pieces, [&](int64_t piece, int /*thread*/) {
      list_nonzero(mask, shape, piece * kGrain, std::min((piece + 1) * kGrain, size),
                   arguments.output<int64_t>() + starts[piece] * std::ssize(shape));
    });
  };
  return make_kernel(run, pieces * sizeof(int64_t));
}

// Running sums of floats are kept in float64, so that they do not drift or stall on a long axis.
template <class T>
void accumulate_block(const T* x, int64_t length, int64_t width, T* sums) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  if (width == 1) {
    Total total = sums[0] = x[0];
#pragma GCC unroll 4
    for (int64_t i = 1; i < length; ++i) sums[i] = static_cast<T>(total += x[i]);
    return;
  }
  constexpr int64_t kColumns = 1024;
  constexpr int64_t kBlock = 16;  // a fixed length is vectorised at -O2
  Total totals[kColumns];
  for (int64_t first = 0; first < width; first += kColumns) {
    const int64_t columns = std::min(kColumns, width - first);
    std::copy_n(x + first, columns, totals);
    std::copy_n(x + first, columns, sums + first);
    for (int64_t row = first + width; row < length * width; row += width) {
      int64_t i = 0;
      for (; i + kBlock <= columns; i += kBlock) {
        T block[kBlock];
        Total* running = totals + i;
        const T* terms = x + row + i;
        for (int64_t j = 0; j < kBlock; ++j) block[j] = static_cast<T>(running[j] += terms[j]);
        std::memcpy(sums + row + i, block, sizeof(block));
      }
      for (; i < columns; ++i) sums[row + i] = static_cast<T>(totals[i] += x[row + i]);
    }
  }
}

std::unique_ptr<Kernel> prepare_cumulative_sum(const spec::CumulativeSum& spec,
                                               const KernelRequest& request) {
  const Layout& x = request.input(0);
  const int64_t blocks = extent_product(x.shape, 0, spec.axis);
  const int64_t length = x.shape[spec.axis];
  const int64_t width = extent_product(x.shape, spec.axis + 1, x.rank());
  return visit_addable(x.dtype, [&]<class T>() {
    return make_kernel([=](const KernelArguments& arguments) {
      const int64_t size = length * width;
      parallel_for(blocks, kGrain / size, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin * size; i < end * size; i += size) {
          accumulate_block(arguments.input<T>(0) + i, length, width, arguments.output<T>() + i);
        }
      });
    });
  });
}

const Registration<spec::Gather> kGather(prepare_gather, any_dtype);
const Registration<spec::Scatter> kScatter(prepare_scatter, supports_scatter);
const Registration<spec::NonZero> kNonZero(prepare_nonzero, any_dtype);
const Registration<spec::CumulativeSum> kCumulativeSum(prepare_cumulative_sum, no_halves);

}  // namespace
}  // namespace glueball::cpu

// The input gradient of a bfloat16 convolution. The strides cut the image into *cells*. The pixels
// at one place in their cells, a *phase*, all meet the same few taps, so each phase is a matrix
// product with a depth of [tap][filter], and no zeros are multiplied.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/check.h"
#include "cpu/products/convolution.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/narrow/window_pairs.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kMostCells = 10 * kDotRows;  // in a piece

using Position = std::array<int64_t, 3>;

int64_t cells_along(const ConvolutionAxis& axis) { return divide_up(axis.input, axis.stride); }

// A part of the packed weight is a panel whose taps are in the order of their phases.
class InputGradientKernel final : public NarrowKernel {
 public:
  InputGradientKernel(const ConvolutionProblem& problem, const KernelRequest& request,
                      const DotKernels& kernels)
      : NarrowKernel({}, request, problem.channels),
        problem_(problem),
        kernels_(kernels),
        windows_(problem),
        panels_(divide_up(problem.group_channels(), kernels.width)),
        panel_bytes_(kernels.panel_bytes(problem.taps() * problem.group_filters())),
        division_({problem.groups,
                   problem.batch * cells_along(problem.axes[0]) * cells_along(problem.axes[1]) *
                       cells_along(problem.axes[2]),
                   problem.group_channels(), problem.taps() * problem.group_filters()},
                  kMostCells),
        tap_offsets_(problem.taps()) {
    for (int64_t z = 0; z < problem.axes[0].stride; ++z) {
      for (int64_t y = 0; y < problem.axes[1].stride; ++y) {
        for (int64_t x = 0; x < problem.axes[2].stride; ++x) add_phase({z, y, x});
      }
    }
    std::string format = text("phases, {} wide, {} groups, taps at", kernels.width, problem.groups);
    for (const int64_t offset : tap_offsets_) format += text(" {}", offset);
    declare({.parts = problem.groups * panels_,
             .part_bytes = panel_bytes_,
             .kept_format = problem.has_constant_weight ? std::optional(format) : std::nullopt,
             .pieces = division_.pieces(),
             .tasks = division_.tasks(),
             .thread_bytes = division_.most_rows() * row_bytes_});
  }

 private:
  struct Phase {
    Position place;     // in a cell
    int64_t first_tap;  // in a panel
    std::vector<Position>
        sources;  // for each tap, the pixel of the output that the first cell meets
  };

  void add_phase(const Position& place) {
    const auto reach = [&](size_t axis) {
      return Reach::of(problem_.axes[axis], problem_.pass, place[axis]);
    };
    const Reach deep = reach(0), down = reach(1), along = reach(2);
    Phase phase{place, phases_.empty() ? 0 : phases_.back().first_tap, {}};
    if (!phases_.empty()) phase.first_tap += std::ssize(phases_.back().sources);
    for (int64_t i = 0; i < deep.count; ++i) {
      for (int64_t j = 0; j < down.count; ++j) {
        const int64_t line = deep.tap(i) * problem_.axes[1].window + down.tap(j);
        for (int64_t k = 0; k < along.count; ++k) {
          tap_offsets_[line * problem_.axes[2].window + along.tap(k)] =
              (phase.first_tap + std::ssize(phase.sources)) * windows_.pairs() * kernels_.width;
          phase.sources.push_back({deep.source(i), down.source(j), along.source(k)});
        }
      }
    }
    row_bytes_ = std::max(row_bytes_, WordMaker::row_bytes(kernels_, depth_of(phase)));
    phases_.push_back(std::move(phase));
  }

  int64_t depth_of(const Phase& phase) const {
    return std::ssize(phase.sources) * problem_.group_filters();
  }

  void pack_part(const std::byte* weight, int64_t part, std::byte* packed) const override {
    const int64_t width = kernels_.width;
    const int64_t column = part % panels_ * width;
    auto* words = reinterpret_cast<uint32_t*>(packed);
    std::fill_n(words, width, 0);
    windows_.write(weight,
                   {part / panels_, 0, windows_.pairs(), column,
                    std::min(width, problem_.group_channels() - column)},
                   {words + width, width, tap_offsets_.data()});
  }

  void write_row(const std::byte* gradient, int64_t image, const Position& cell, const Phase& phase,
                 std::byte* row) const {
    const int64_t bytes = windows_.pairs() * kWordBytes;
    for (const Position& source : phase.sources) {
      int64_t pixel = image;
      bool is_inside = true;
      for (size_t i = 0; i < cell.size(); ++i) {
        const int64_t position = cell[i] + source[i];
        is_inside &= position >= 0 && position < problem_.axes[i].output;
        pixel = pixel * problem_.axes[i].output + position;
      }
      if (is_inside) {
        std::memcpy(row, gradient + pixel * problem_.groups * bytes, bytes);
      } else {
        std::memset(row, 0, bytes);
      }
      row += bytes;
    }
  }

  // Writes a row for each of the phase's pixels in the piece, and lists the pixels.
  int64_t make_rows(const std::byte* gradient, const Division::Piece& piece, const Phase& phase,
                    std::byte* rows, int64_t* pixels) const {
    gradient += piece.item * windows_.pairs() * kWordBytes;
    const Position cells = {cells_along(problem_.axes[0]), cells_along(problem_.axes[1]),
                            cells_along(problem_.axes[2])};
    Position cell;
    int64_t image = piece.row;
    for (size_t i = cell.size(); i-- > 0; image /= cells[i]) cell[i] = image % cells[i];
    int64_t count = 0;
    for (int64_t left = piece.rows; left > 0; --left) {
      int64_t pixel = image;
      bool is_inside = true;
      for (size_t i = 0; i < cell.size(); ++i) {
        const int64_t position = cell[i] * problem_.axes[i].stride + phase.place[i];
        is_inside &= problem_.axes[i].holds(position);
        pixel = pixel * problem_.axes[i].input + position;
      }
      if (is_inside) {
        write_row(gradient, image, cell, phase, rows + count * row_bytes_);
        pixels[count++] = pixel;
      }
      size_t axis = cell.size();
      while (axis > 0 && ++cell[axis - 1] == cells[axis - 1]) cell[--axis] = 0;
      if (axis == 0) ++image;
    }
    return count;
  }

  // Pixels that are evenly spaced are finished together.
  void finish(const Finish& finish, Sums sums, std::span<const int64_t> pixels) const {
    const int64_t step = problem_.axes[2].stride;
    for (size_t first = 0; first < pixels.size(); first += sums.rows) {
      size_t end = first + 1;
      while (end < pixels.size() && pixels[end] == pixels[end - 1] + step) ++end;
      sums.rows = static_cast<int64_t>(end - first);
      sums.target = pixels[first] * problem_.channels + sums.channel;
      sums.target_stride = step * problem_.channels;
      finish(sums);
      sums.bits += sums.rows * sums.stride;
    }
  }

  void compute(const Operands& operands, int64_t number, Workspace workspace) const override {
    const Division::Piece piece = division_.piece(number);
    const int64_t width = kernels_.width;
    alignas(kLineBytes) uint32_t sums[kMostCells * kWidestDots];
    int64_t pixels[kMostCells];
    for (const Phase& phase : phases_) {
      const int64_t rows = make_rows(operands.left, piece, phase, workspace.bytes, pixels);
      if (rows == 0) continue;
      if (phase.sources.empty()) std::fill_n(sums, rows * kWidestDots, 0);
      for (int64_t column = piece.column; column < piece.end_column; column += width) {
        const int64_t panel = piece.item * panels_ + column / width;
        DotBlock block = kernels_.block(operands.packed + panel * panel_bytes_, depth_of(phase));
        block.b += phase.first_tap * windows_.pairs() * kernels_.panel_row_bytes();
        block.a = {workspace.bytes, row_bytes_};
        block.rows = rows;
        block.columns = std::min(width, piece.end_column - column);
        block.sums = sums;
        block.stride = kWidestDots;
        if (!phase.sources.empty()) kernels_.multiply(block);
        finish(operands.finish,
               {.bits = sums,
                .stride = kWidestDots,
                .columns = block.columns,
                .channel = piece.item * problem_.group_channels() + column},
               {pixels, static_cast<size_t>(rows)});
      }
    }
  }

  ConvolutionProblem problem_;
  const DotKernels& kernels_;
  WindowPairs windows_;
  int64_t panels_;  // of a group
  int64_t panel_bytes_;
  Division division_;
  std::vector<int64_t> tap_offsets_;  // in a panel's words
  std::vector<Phase> phases_;
  int64_t row_bytes_ = 0;
};

}  // namespace

bool suits_phases(const ConvolutionProblem& problem) {
  constexpr int64_t kMostStride = 16;
  return WindowPairs::suits(problem) &&
         std::all_of(problem.axes.begin(), problem.axes.end(),
                     [](const ConvolutionAxis& axis) { return axis.stride <= kMostStride; });
}

std::unique_ptr<Kernel> dot_input_gradient(const ConvolutionProblem& problem,
                                           const KernelRequest& request,
                                           const DotKernels& kernels) {
  return std::make_unique<InputGradientKernel>(problem, request, kernels);
}

}  // namespace glueball::cpu

// Winograd's F(2 x 2, 3 x 3) in integers, which takes 16 multiplications for 36. With the weight's
// transform doubled on each axis, both transforms of codes fit int16, and the sums are exactly four
// times those of the convolution.
#include <array>

#include "core/check.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_PRODUCTS_NARROW_WINOGRAD_ONCE
#define GLUEBALL_CPU_PRODUCTS_NARROW_WINOGRAD_ONCE
namespace glueball::cpu {
namespace {

constexpr int64_t kPoints = 16;
// Four times a sum must fit int32.
constexpr int64_t kMostChannels = (int64_t{1} << 31) / (4 * 9 * 255 * 128);

// Tiles that follow one another on a line.
struct InputTiles {
  std::array<const std::byte*, 4> lines;  // null if outside the image
  int64_t x;                              // of the first tile's corner
  int64_t count;
  int64_t line_pixels;
  int64_t pixel_bytes;
  int64_t channels;
  std::byte* rows;  // a row of words for each tile, at each point
  int64_t row_bytes;
  int64_t point_bytes;
};

// From sums[point][tile][column] to results[line][pixel][column].
struct OutputTiles {
  const uint32_t* sums;
  int64_t point_stride;
  int64_t count;
  int64_t width;
  uint32_t* results;
  int64_t line_stride;
};

struct Transforms {
  void (*input)(const InputTiles& tiles);
  void (*output)(const OutputTiles& tiles);
};

}  // namespace
}  // namespace glueball::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

template <class Code>
void transform_input(const InputTiles& given) {
  using Numbers = Vec<int16_t>;
  const InputTiles tiles = given;  // so that stores cannot alias it
  for_each_vector<int16_t>(tiles.channels, [&](int64_t channel, auto part) HWY_ATTR {
    const auto transform_column = [&](int64_t x, Numbers(&column)[4]) HWY_ATTR {
      const bool is_inside = x >= 0 && x < tiles.line_pixels;
      Numbers d[4];
      GLUEBALL_UNROLL for (int i = 0; i < 4; ++i) {
        d[i] = splat(int16_t{0});
        if (HWY_UNLIKELY(!is_inside || tiles.lines[i] == nullptr)) continue;
        const auto* codes = reinterpret_cast<const Code*>(tiles.lines[i] + x * tiles.pixel_bytes);
        d[i] = hn::PromoteTo(Tag<int16_t>(),
                             load_lanes(hn::Rebind<Code, Tag<int16_t>>(), codes + channel, part));
      }
      column[0] = d[0] - d[2];
      column[1] = d[1] + d[2];
      column[2] = d[2] - d[1];
      column[3] = d[1] - d[3];
    };
    // Neighbours share two of their four columns.
    Numbers c[4][4];
    transform_column(tiles.x, c[0]);
    transform_column(tiles.x + 1, c[1]);
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      transform_column(tiles.x + 2 * tile + 2, c[2]);
      transform_column(tiles.x + 2 * tile + 3, c[3]);
      std::byte* target = tiles.rows + tile * tiles.row_bytes + channel * sizeof(int16_t);
      const auto put = [&](Numbers numbers) HWY_ATTR {
        store(numbers,
              reinterpret_cast<int16_t*>(std::exchange(target, target + tiles.point_bytes)));
      };
      GLUEBALL_UNROLL for (int i = 0; i < 4; ++i) {
        put(c[0][i] - c[2][i]);
        put(c[1][i] + c[2][i]);
        put(c[2][i] - c[1][i]);
        put(c[1][i] - c[3][i]);
        c[0][i] = c[2][i];
        c[1][i] = c[3][i];
      }
    }
  });
}

// Sums on the way may wrap around.
void transform_output(const OutputTiles& given) {
  using Words = Vec<uint32_t>;
  const OutputTiles tiles = given;
  const auto quarter = [](Words x) HWY_ATTR {
    return hn::BitCast(Tag<uint32_t>(), hn::ShiftRight<2>(hn::BitCast(Tag<int32_t>(), x)));
  };
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    for (int64_t column = 0; column < tiles.width; column += kLanes) {
      const uint32_t* sums = tiles.sums + tile * tiles.width + column;
      Words halves[2][4];
      GLUEBALL_UNROLL for (int i = 0; i < 4; ++i) {
        Words m[4];
        GLUEBALL_UNROLL for (int j = 0; j < 4; ++j) {
          m[j] = load(sums + (4 * i + j) * tiles.point_stride);
        }
        halves[0][i] = m[0] + m[1] + m[2];
        halves[1][i] = m[1] - m[2] - m[3];
      }
      GLUEBALL_UNROLL for (int j = 0; j < 2; ++j) {
        const Words* m = halves[j];
        uint32_t* target = tiles.results + (2 * tile + j) * tiles.width + column;
        store(quarter(m[0] + m[1] + m[2]), target);
        store(quarter(m[1] - m[2] - m[3]), target + tiles.line_stride);
      }
    }
  }
}

Transforms find_integer_transforms(DType codes) {
  return {codes == DType::kInt8 ? transform_input<int8_t> : transform_input<uint8_t>,
          transform_output};
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_integer_transforms);

int64_t tiles_along(const ConvolutionAxis& axis) { return divide_up(axis.output, 2); }

int64_t tile_count(const ConvolutionProblem& problem) {
  return problem.batch * tiles_along(problem.axes[1]) * tiles_along(problem.axes[2]);
}

std::array<int16_t, kPoints> transform_filter(const int8_t* taps) {
  const auto spread = [](int a, int b, int c) {
    return std::array{2 * a, a + b + c, a - b + c, 2 * c};
  };
  const std::array lines = {spread(taps[0], taps[1], taps[2]), spread(taps[3], taps[4], taps[5]),
                            spread(taps[6], taps[7], taps[8])};
  std::array<int16_t, kPoints> points;
  for (int j = 0; j < 4; ++j) {
    const std::array column = spread(lines[0][j], lines[1][j], lines[2][j]);
    for (int i = 0; i < 4; ++i) points[4 * i + j] = static_cast<int16_t>(column[i]);
  }
  return points;
}

// A part of the packed weight is the panels of some filters, one for each point.
class WinogradKernel final : public NarrowKernel {
 public:
  WinogradKernel(const ConvolutionProblem& problem, const KernelRequest& request)
      : NarrowKernel(problem.epilogue, request, problem.filters),
        problem_(problem),
        bundles_(problem, request.input(0).dtype),
        transforms_(HWY_DYNAMIC_DISPATCH(find_integer_transforms)(request.input(0).dtype)),
        panels_(divide_up(bundles_.filters, kernels_.width)),
        panel_bytes_(kernels_.panel_bytes(bundles_.channels)),
        row_bytes_(WordMaker::row_bytes(kernels_, bundles_.channels)),
        division_(
            {bundles_.count, tile_count(problem), bundles_.filters, kPoints * bundles_.channels},
            most_tiles()),
        point_bytes_(division_.most_rows() * row_bytes_ | kLineBytes),
        point_sums_(division_.most_rows() * kernels_.width | kLineBytes / kWordBytes) {
    const std::string format =
        text("integer Winograd, {} wide, {} groups", kernels_.width, problem.groups);
    declare({.parts = bundles_.count * panels_,
             .part_bytes = kPoints * panel_bytes_,
             .kept_format = problem.has_constant_weight ? std::optional(format) : std::nullopt,
             .pieces = division_.pieces(),
             .tasks = division_.tasks(),
             .thread_bytes = kPoints * point_bytes_ + (kPoints + 4) * point_sums_ * kWordBytes});
  }

 private:
  // Tiles that follow one another on a line, from the output's pixel (y, x) on.
  struct Stretch {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t first;  // within the piece
    int64_t count;
  };

  // Their transforms stay in the second-level cache, and their sums in the first.
  int64_t most_tiles() const {
    constexpr int64_t kBlockBytes = 256 << 10;
    return std::clamp<int64_t>(kBlockBytes / (kPoints * row_bytes_ * kDotRows), 3, 5) * kDotRows;
  }

  template <class Body>
  void for_each_stretch(const Division::Piece& piece, const Body& body) const {
    const int64_t across = tiles_along(problem_.axes[2]);
    const int64_t down = tiles_along(problem_.axes[1]);
    int64_t image = piece.row / across / down;
    int64_t y = piece.row / across % down;
    for (int64_t done = 0, x = piece.row % across; done < piece.rows; x = 0) {
      const int64_t count = std::min(piece.rows - done, across - x);
      body(Stretch{image, 2 * y, 2 * x, done, count});
      done += count;
      if (++y == down) {
        y = 0;
        ++image;
      }
    }
  }

  void pack_part(const std::byte* weight, int64_t part, std::byte* packed) const override {
    std::memset(packed, 0, kPoints * panel_bytes_);
    const int64_t width = kernels_.width;
    const int64_t channels = problem_.group_channels();
    const int64_t column = part % panels_ * width;
    const int64_t columns = std::min(width, bundles_.filters - column);
    const auto* filters = reinterpret_cast<const int8_t*>(weight) +
                          (part / panels_ * bundles_.filters + column) * channels * 9;
    auto* words = reinterpret_cast<int16_t*>(packed + width * kWordBytes);
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t first = (column + j) / problem_.group_filters() * channels;
      for (int64_t k = first; k < first + channels; ++k, filters += 9) {
        int16_t* target = words + (k / 2 * width + j) * 2 + k % 2;
        for (const int16_t point : transform_filter(filters)) {
          *std::exchange(target, target + panel_bytes_ / sizeof(int16_t)) = point;
        }
      }
    }
  }

  void transform_input(const std::byte* images, const Division::Piece& piece,
                       std::byte* rows) const {
    const ConvolutionAxis& down = problem_.axes[1];
    const ConvolutionAxis& along = problem_.axes[2];
    for_each_stretch(piece, [&](const Stretch& stretch) {
      InputTiles tiles{.x = along.source(stretch.x, 0),
                       .count = stretch.count,
                       .line_pixels = along.input,
                       .pixel_bytes = problem_.channels,
                       .channels = bundles_.channels,
                       .rows = rows + stretch.first * row_bytes_,
                       .row_bytes = row_bytes_,
                       .point_bytes = point_bytes_};
      for (int64_t i = 0; i < 4; ++i) {
        const int64_t y = down.source(stretch.y, i);
        if (!down.holds(y)) continue;
        const int64_t pixel = (stretch.image * down.input + y) * along.input;
        tiles.lines[i] = images + pixel * problem_.channels + piece.item * bundles_.channels;
      }
      transforms_.input(tiles);
    });
  }

  void compute(const Operands& operands, int64_t number, Workspace workspace) const override {
    const Division::Piece piece = division_.piece(number);
    if (std::exchange(workspace.contents, piece.block) != piece.block) {
      transform_input(operands.left, piece, workspace.bytes);
    }
    auto* sums = reinterpret_cast<uint32_t*>(workspace.bytes + kPoints * point_bytes_);
    uint32_t* results = sums + kPoints * point_sums_;
    const int64_t width = kernels_.width;
    const int64_t lines = problem_.axes[1].output;
    const int64_t line_pixels = problem_.axes[2].output;
    const std::byte* panel =
        operands.packed + (piece.item * panels_ + piece.column / width) * kPoints * panel_bytes_;
    for (int64_t column = piece.column; column < piece.end_column; column += width) {
      const int64_t columns = std::min(width, piece.end_column - column);
      for (int64_t point = 0; point < kPoints; ++point, panel += panel_bytes_) {
        DotBlock block = kernels_.block(panel, bundles_.channels);
        block.a = workspace.bytes + point * point_bytes_;
        block.row_bytes = row_bytes_;
        block.rows = piece.rows;
        block.columns = columns;
        block.sums = sums + point * point_sums_;
        block.stride = width;
        kernels_.multiply(block);
      }
      transforms_.output({sums, point_sums_, piece.rows, width, results, 2 * point_sums_});
      const int64_t channel = piece.item * bundles_.filters + column;
      for_each_stretch(piece, [&](const Stretch& stretch) {
        for (int64_t i = 0; i < 2 && stretch.y + i < lines; ++i) {
          const int64_t pixel = (stretch.image * lines + stretch.y + i) * line_pixels + stretch.x;
          operands.finish({results + 2 * (i * point_sums_ + stretch.first * width), width,
                           std::min(2 * stretch.count, line_pixels - stretch.x), columns, channel,
                           pixel * problem_.filters + channel, problem_.filters});
        }
      });
    }
  }

  const DotKernels& kernels_ = int16_dot_kernels();
  ConvolutionProblem problem_;
  Bundles bundles_;
  Transforms transforms_;
  int64_t panels_;  // of a bundle, at each point
  int64_t panel_bytes_;
  int64_t row_bytes_;
  Division division_;
  int64_t point_bytes_;  // between the transforms at two points
  int64_t point_sums_;   // and between their sums
};

}  // namespace

bool suits_integer_winograd(const ConvolutionProblem& problem, const KernelRequest& request) {
  const auto is_plain = [](const ConvolutionAxis& axis) {
    return axis.window == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const Bundles bundles(problem, request.input(0).dtype);
  if (!problem.axes[0].is_trivial() || !is_plain(problem.axes[1]) || !is_plain(problem.axes[2]) ||
      request.input(1).dtype != DType::kInt8 || bundles.channels > kMostChannels) {
    return false;
  }
  // In multiplications. The transformed weight is larger too, so it has to serve several tiles.
  constexpr int64_t kTransformCost = 10;
  const int64_t weight_cost = problem.has_constant_weight ? 4 : 64;
  return (tile_count(problem) + weight_cost) * kPoints * (bundles.channels + kTransformCost) <
         problem.batch * problem.output_pixels() * 9 * bundles.channels;
}

std::unique_ptr<Kernel> integer_winograd(const ConvolutionProblem& problem,
                                         const KernelRequest& request) {
  return std::make_unique<WinogradKernel>(problem, request);
}

}  // namespace glueball::cpu
#endif

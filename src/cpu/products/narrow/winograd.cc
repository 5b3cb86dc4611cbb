// Winograd's F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3) in integers, which take 4 and 2.25 multiplications
// for 9. The weight's transform is scaled to whole numbers, both transforms of codes fit int16, and
// the sums are exactly 4 or 576 times those of the convolution, modulo 2^32. The kernel
// also runs the transforms of `bfloat16_transforms.h`.
#include <array>
#include <numeric>

#include "core/check.h"
#include "core/gaps.h"
#include "cpu/products/narrow/algorithms.h"
#include "cpu/products/narrow/bfloat16_transforms.h"
#include "cpu/products/narrow/narrow_kernel.h"
#include "cpu/products/narrow/window_pairs.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

using Numbers = Vec<int16_t>;
using Words = Vec<uint32_t>;

// The transforms along one axis.

HWY_INLINE void spread(const Numbers (&d)[4], Numbers (&t)[4]) {
  t[0] = d[0] - d[2];
  t[1] = d[1] + d[2];
  t[2] = d[2] - d[1];
  t[3] = d[1] - d[3];
}

HWY_INLINE void spread(const Numbers (&d)[6], Numbers (&t)[6]) {
  const Numbers even = d[4] - d[2];
  const Numbers odd = d[3] - d[1];
  const Numbers steep_even = d[4] - hn::ShiftLeft<2>(d[2]);
  const Numbers steep_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  t[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even;
  t[1] = steep_even + steep_odd;
  t[2] = steep_even - steep_odd;
  t[3] = even + (odd + odd);
  t[4] = even - (odd + odd);
  t[5] = d[5] - d[3] - hn::ShiftLeft<2>(odd);
}

HWY_INLINE void gather(const Words (&m)[4], Words (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] - m[3];
}

HWY_INLINE void gather(const Words (&m)[6], Words (&y)[4]) {
  const Words near_sum = m[1] + m[2];
  const Words near_difference = m[1] - m[2];
  const Words far_sum = m[3] + m[4];
  const Words far_difference = hn::ShiftLeft<1>(m[3] - m[4]);
  y[0] = m[0] + near_sum + far_sum;
  y[1] = near_difference + far_difference;
  y[2] = near_sum + hn::ShiftLeft<2>(far_sum);
  y[3] = near_difference + hn::ShiftLeft<2>(far_difference + m[5]);
}

template <class Code, int kSide>
void transform_input(const InputTiles& given) {
  constexpr int kSpan = kSide + 2;
  const InputTiles tiles = given;  // so that stores cannot alias it
  for_each_vector<int16_t>(tiles.channels, [&](int64_t channel, auto part) HWY_ATTR {
    Numbers lines[kSpan][kSpan];  // transformed down the columns
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      // Neighbours share two columns.
      for (int j = tile == 0 ? 0 : 2; j < kSpan; ++j) {
        const int64_t x = tiles.x + kSide * tile + j;
        const bool is_inside = x >= 0 && x < tiles.line_pixels;
        Numbers pixels[kSpan];
        GLUEBALL_UNROLL for (int i = 0; i < kSpan; ++i) {
          pixels[i] = splat(int16_t{0});
          if (HWY_UNLIKELY(!is_inside || tiles.lines[i] == nullptr)) continue;
          const auto* codes = reinterpret_cast<const Code*>(tiles.lines[i] + x * tiles.pixel_bytes);
          pixels[i] = hn::PromoteTo(
              Tag<int16_t>(), load_lanes(hn::Rebind<Code, Tag<int16_t>>(), codes + channel, part));
        }
        Numbers column[kSpan];
        spread(pixels, column);
        GLUEBALL_UNROLL for (int i = 0; i < kSpan; ++i) lines[i][j] = column[i];
      }
      std::byte* target = tiles.rows + tile * tiles.row_bytes + channel * sizeof(int16_t);
      for (auto& line : lines) {
        Numbers points[kSpan];
        spread(line, points);
        line[0] = line[kSide];
        line[1] = line[kSide + 1];
        GLUEBALL_UNROLL for (const Numbers& point : points) {
          store(point,
                reinterpret_cast<int16_t*>(std::exchange(target, target + tiles.point_bytes)));
        }
      }
    }
  });
}

template <int kBits>
HWY_INLINE Words shift_signed(Words x) {
  return hn::BitCast(Tag<uint32_t>(), hn::ShiftRight<kBits>(hn::BitCast(Tag<int32_t>(), x)));
}

template <int kSide>
void transform_output(const OutputTiles& given) {
  constexpr int kSpan = kSide + 2;
  constexpr uint32_t kNinth = 0x38e38e39;  // modulo 2^32
  const OutputTiles tiles = given;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    for (int64_t column = 0; column < tiles.columns; column += kLanes) {
      const Words middle = load(tiles.middles + column);
      const auto unscale = [&](Words x) HWY_ATTR {
        if constexpr (kSide == 2) return shift_signed<2>(x);
        return shift_signed<6>(x * splat(kNinth)) + middle;
      };
      const uint32_t* sums = tiles.sums + tile * tiles.tile_stride + column;
      Words columns[kSide][kSpan];
      GLUEBALL_UNROLL for (int i = 0; i < kSpan; ++i) {
        Words points[kSpan];
        GLUEBALL_UNROLL for (Words& point : points) {
          point = load(std::exchange(sums, sums + tiles.width));
        }
        Words line[kSide];
        gather(points, line);
        GLUEBALL_UNROLL for (int j = 0; j < kSide; ++j) columns[j][i] = line[j];
      }
      GLUEBALL_UNROLL for (int j = 0; j < kSide; ++j) {
        Words pixels[kSide];
        gather(columns[j], pixels);
        uint32_t* target = tiles.results + (kSide * tile + j) * tiles.width + column;
        GLUEBALL_UNROLL for (int i = 0; i < kSide; ++i) {
          store(unscale(pixels[i]), target + i * tiles.line_stride);
        }
      }
    }
  }
}

template <int kSide>
Transforms transforms_of(DType codes) {
  return {codes == DType::kInt8 ? transform_input<int8_t, kSide> : transform_input<uint8_t, kSide>,
          transform_output<kSide>};
}

Transforms find_integer_transforms(DType codes, int64_t side) {
  return side == 2 ? transforms_of<2>(codes) : transforms_of<4>(codes);
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_integer_transforms);

// Dividing by 4 leaves 30 good bits, and dividing by 576 leaves 26. To make the most of those, a
// sum is taken from the middle of its range.
constexpr int64_t most_channels(int64_t side) {
  return side == 2 ? (1 << 29) / (9 * 255 * 128) : (1 << 25) / (9 * 128 * 128);
}

int64_t tile_count(const ConvolutionProblem& problem, int64_t side) {
  return problem.batch * divide_up(problem.axes[1].output, side) *
         divide_up(problem.axes[2].output, side);
}

int64_t points_of(int64_t side) { return (side + 2) * (side + 2); }

// Along one axis, times 2 or 24. To fit int16, the larger's last point leaves a factor of 4 to the
// output's transform.
std::array<int, kLargestSide + 2> spread_taps(int64_t side, int a, int b, int c) {
  if (side == 2) return {2 * a, a + b + c, a - b + c, 2 * c};
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

void transform_filter(int64_t side, const int8_t* taps, int16_t* points, int64_t stride) {
  const std::array lines = {spread_taps(side, taps[0], taps[1], taps[2]),
                            spread_taps(side, taps[3], taps[4], taps[5]),
                            spread_taps(side, taps[6], taps[7], taps[8])};
  for (int64_t j = 0; j < side + 2; ++j) {
    const std::array column = spread_taps(side, lines[0][j], lines[1][j], lines[2][j]);
    for (int64_t i = 0; i < side + 2; ++i) {
      points[(i * (side + 2) + j) * stride] = static_cast<int16_t>(column[i]);
    }
  }
}

// A part of the packed weight is the panels of some filters, one for each point, and then
// the middles of their sums.
class WinogradKernel final : public NarrowKernel, public TakesGaps {
 public:
  WinogradKernel(const ConvolutionProblem& problem, const KernelRequest& request, int64_t side,
                 const DotKernels& kernels, std::optional<WindowPairs> pairs = std::nullopt)
      : NarrowKernel(problem.epilogue, request, problem.filters),
        kernels_(kernels),
        pairs_(pairs),
        problem_(problem),
        side_(side),
        points_(points_of(side)),
        middle_code_(request.input(0).dtype == DType::kUInt8 ? 128 : 0),
        bundles_(problem, request.input(0).dtype),
        transforms_(
            pairs ? bfloat16_.images
                  : HWY_DYNAMIC_DISPATCH(find_integer_transforms)(request.input(0).dtype, side)),
        panels_(divide_up(bundles_.filters, kernels_.width)),
        panel_bytes_(kernels_.panel_bytes(bundles_.channels)),
        row_bytes_(WordMaker::row_bytes(kernels_, bundles_.channels)),
        division_({bundles_.count, tile_count(problem, side), bundles_.filters,
                   points_ * bundles_.channels},
                  most_tiles(), least_tiles()),
        point_bytes_(division_.most_rows() * row_bytes_ | kLineBytes),
        tile_sums_(points_ * kernels_.width | kLineBytes / kWordBytes) {
    const std::string format =
        text("narrow Winograd {}, {} wide, {} groups, middle {}{}", side, kernels_.width,
             problem.groups, middle_code_, pairs && pairs->is_backward() ? ", reversed" : "");
    declare(
        {.parts = bundles_.count * panels_,
         .part_bytes = part_bytes(),
         .kept_format = problem.has_constant_weight ? std::optional(format) : std::nullopt,
         .pieces = division_.pieces(),
         .tasks = division_.tasks(),
         .thread_bytes = points_ * point_bytes_ + division_.most_rows() * tile_sums_ * kWordBytes});
  }

  bool reads_gaps(size_t input) const override { return input == 0 && is_forward(); }
  bool writes_gaps() const override { return is_forward() && !problem_.epilogue.has_residual; }

 private:
  // Tiles that follow one another on a line, from the output's pixel (y, x) on.
  struct Stretch {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t first;  // within the piece
    int64_t count;
  };

  bool is_forward() const { return !pairs_ || !pairs_->is_backward(); }
  int64_t part_bytes() const { return points_ * panel_bytes_ + kernels_.width * kWordBytes; }

  bool has_wide_panels() const { return kernels_.width == kWidestDots; }
  // Enough for the next panel to be fetched meanwhile.
  int64_t least_tiles() const { return (has_wide_panels() && !pairs_ ? 5 : 3) * kDotRows; }
  // Their transforms stay in the second-level cache, and the sums of a narrow panel in the first.
  int64_t most_tiles() const {
    const int64_t block_bytes = (!has_wide_panels() ? 256 : pairs_ ? 640 : 512) << 10;
    const int64_t most = has_wide_panels() ? (pairs_ ? 9 : 8) : side_ == 2 ? 5 : 3;
    return std::clamp(block_bytes / (points_ * row_bytes_ * kDotRows) * kDotRows, least_tiles(),
                      most * kDotRows);
  }

  template <class Body>
  void for_each_stretch(const Division::Piece& piece, const Body& body) const {
    const int64_t across = divide_up(problem_.axes[2].output, side_);
    const int64_t down = divide_up(problem_.axes[1].output, side_);
    int64_t image = piece.row / across / down;
    int64_t y = piece.row / across % down;
    for (int64_t done = 0, x = piece.row % across; done < piece.rows; x = 0) {
      const int64_t count = std::min(piece.rows - done, across - x);
      body(Stretch{image, side_ * y, side_ * x, done, count});
      done += count;
      if (++y == down) {
        y = 0;
        ++image;
      }
    }
  }

  void pack_bfloat16(const std::byte* weight, int64_t part, uint32_t* packed) const {
    constexpr int64_t kTaps = BFloat16Transforms::kTaps;
    constexpr int64_t kPairs = 4;
    const int64_t width = kernels_.width;
    const int64_t column = part % panels_ * width;
    const int64_t stride = panel_bytes_ / kWordBytes;
    for (int64_t point = 0; point < points_; ++point)
      std::fill_n(packed + point * stride, width, 0);
    int64_t taps[kTaps];
    for (int64_t i = 0; i < kTaps; ++i) {
      taps[i] = (pairs_->is_backward() ? kTaps - 1 - i : i) * kWidestDots;
    }
    alignas(kLineBytes) uint32_t windows[kPairs * kTaps * kWidestDots];
    for (int64_t pair = 0; pair < pairs_->pairs(); pair += kPairs) {
      const int64_t count = std::min(kPairs, pairs_->pairs() - pair);
      pairs_->write(
          weight, {part / panels_, pair, count, column, std::min(width, bundles_.filters - column)},
          {windows, kTaps * kWidestDots, taps});
      bfloat16_.of_windows(windows, count, width, packed + (1 + pair) * width, stride);
    }
  }

  void pack_part(const std::byte* weight, int64_t part, std::byte* packed) const override {
    if (pairs_) return pack_bfloat16(weight, part, reinterpret_cast<uint32_t*>(packed));
    std::memset(packed, 0, part_bytes());
    const int64_t width = kernels_.width;
    const int64_t channels = problem_.group_channels();
    const int64_t column = part % panels_ * width;
    const int64_t columns = std::min(width, bundles_.filters - column);
    const auto* filters = reinterpret_cast<const int8_t*>(weight) +
                          (part / panels_ * bundles_.filters + column) * channels * 9;
    auto* words = reinterpret_cast<int16_t*>(packed + width * kWordBytes);
    auto* middles = reinterpret_cast<uint32_t*>(packed + points_ * panel_bytes_);
    // The second point of the second line is added once to each pixel of a tile.
    auto* first_sums = reinterpret_cast<uint32_t*>(packed + (side_ + 3) * panel_bytes_);
    for (int64_t j = 0; j < columns; ++j) {
      middles[j] = middle_code_ * std::accumulate(filters, filters + channels * 9, 0);
      if (side_ == 4) first_sums[j] = -576 * middles[j];
      const int64_t first = (column + j) / problem_.group_filters() * channels;
      for (int64_t k = first; k < first + channels; ++k, filters += 9) {
        transform_filter(side_, filters, words + (k / 2 * width + j) * 2 + k % 2, panel_bytes_ / 2);
      }
    }
  }

  void transform_input(const std::byte* images, const Division::Piece& piece,
                       std::byte* rows) const {
    const ConvolutionAxis& down = problem_.axes[1];
    const ConvolutionAxis& along = problem_.axes[2];
    const int64_t element_bytes = pairs_ ? sizeof(BFloat16) : 1;
    for_each_stretch(piece, [&](const Stretch& stretch) {
      InputTiles tiles{.x = along.source(stretch.x, 0),
                       .count = stretch.count,
                       .line_pixels = along.input,
                       .pixel_bytes = problem_.source_pitch() * element_bytes,
                       .channels = bundles_.channels,
                       .rows = rows + stretch.first * row_bytes_,
                       .row_bytes = row_bytes_,
                       .point_bytes = point_bytes_};
      for (int64_t i = 0; i < side_ + 2; ++i) {
        const int64_t y = down.source(stretch.y, i);
        if (!down.holds(y)) continue;
        const int64_t pixel = (stretch.image * down.input + y) * along.input;
        tiles.lines[i] =
            images + pixel * tiles.pixel_bytes + piece.item * tiles.channels * element_bytes;
      }
      transforms_.input(tiles);
    });
  }

  void compute(const Operands& operands, int64_t number, Workspace workspace) const override {
    const Division::Piece piece = division_.piece(number);
    if (std::exchange(workspace.contents, piece.block) != piece.block) {
      transform_input(operands.left, piece, workspace.bytes);
    }
    auto* sums = reinterpret_cast<uint32_t*>(workspace.bytes + points_ * point_bytes_);
    const int64_t width = kernels_.width;
    const std::byte* panel =
        operands.packed + (piece.item * panels_ + piece.column / width) * part_bytes();
    for (int64_t column = piece.column; column < piece.end_column; column += width) {
      const int64_t columns = std::min(width, piece.end_column - column);
      for (int64_t point = 0; point < points_; ++point, panel += panel_bytes_) {
        DotBlock block = kernels_.block(panel, bundles_.channels);
        block.a = {workspace.bytes + point * point_bytes_, row_bytes_};
        block.rows = piece.rows;
        block.columns = columns;
        block.sums = sums + point * width;
        block.stride = tile_sums_;
        kernels_.multiply(block);
      }
      const OutputTiles tiles{.sums = sums,
                              .tile_stride = tile_sums_,
                              .columns = columns,
                              .width = width,
                              .middles = reinterpret_cast<const uint32_t*>(panel)};
      panel += width * kWordBytes;
      for_each_stretch(piece, [&](const Stretch& stretch) {
        finish_tiles(tiles, stretch, piece.item * bundles_.filters + column, operands.finish);
      });
    }
  }

  // A few at a time, so that their results stay in the first-level cache.
  void finish_tiles(OutputTiles tiles, const Stretch& stretch, int64_t channel,
                    const Finish& finish) const {
    constexpr int64_t kLineResults = 16 * kWidestDots;
    alignas(kLineBytes) uint32_t results[kLargestSide * kLineResults + kWidestDots];
    const int64_t lines = problem_.axes[1].output;
    const int64_t line_pixels = problem_.axes[2].output;
    const int64_t most_tiles = kLineResults / (side_ * tiles.width);
    tiles.sums += stretch.first * tile_sums_;
    tiles.results = results;
    tiles.line_stride = kLineResults;
    for (int64_t done = 0; done < stretch.count; done += tiles.count) {
      tiles.count = std::min(most_tiles, stretch.count - done);
      transforms_.output(tiles);
      tiles.sums += tiles.count * tile_sums_;
      const int64_t x = stretch.x + side_ * done;
      for (int64_t i = 0; i < side_ && stretch.y + i < lines; ++i) {
        const int64_t pixel = (stretch.image * lines + stretch.y + i) * line_pixels + x;
        finish({results + i * kLineResults, tiles.width,
                std::min(side_ * tiles.count, line_pixels - x), tiles.columns, channel,
                pixel * problem_.target_pitch() + channel, problem_.target_pitch()});
      }
    }
  }

  const DotKernels& kernels_;
  std::optional<WindowPairs> pairs_;  // for bfloat16
  const BFloat16Transforms& bfloat16_ = bfloat16_transforms();
  ConvolutionProblem problem_;
  int64_t side_;  // of a tile of the output
  int64_t points_;
  uint32_t middle_code_;
  Bundles bundles_;
  Transforms transforms_;
  int64_t panels_;  // of a bundle, at each point
  int64_t panel_bytes_;
  int64_t row_bytes_;
  Division division_;
  int64_t point_bytes_;  // between the transforms at two points
  int64_t tile_sums_;    // and between the sums of two tiles
};

}  // namespace

std::optional<int> best_integer_winograd_tile(const ConvolutionProblem& problem,
                                              const KernelRequest& request,
                                              const DotKernels& direct) {
  const auto is_plain = [](const ConvolutionAxis& axis) {
    return axis.window == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!problem.axes[0].is_trivial() || !is_plain(problem.axes[1]) || !is_plain(problem.axes[2]) ||
      request.input(1).dtype != DType::kInt8) {
    return std::nullopt;
  }
  // In multiplications of int16. The transformed weight is larger too, so it has to serve several
  // tiles.
  const int64_t transform_cost = direct.word_elements == 4 ? 40 : 10;
  constexpr int64_t kLeastLargeTiles = 32;  // theirs takes eight bytes for each of the weight
  const int64_t weight_cost = problem.has_constant_weight ? 4 : 64;
  const int64_t channels = Bundles(problem, request.input(0).dtype).channels;
  int64_t least_cost =
      problem.batch * problem.output_pixels() * 9 * channels * 2 / direct.word_elements;
  std::optional<int> best;
  for (const int side : {2, 4}) {
    const int64_t cost =
        (tile_count(problem, side) + weight_cost) * points_of(side) * (channels + transform_cost);
    if (cost >= least_cost || problem.group_channels() > most_channels(side)) continue;
    if (side == 2 && direct.word_elements == 4) continue;  // it would save a ninth
    if (side == 4 && tile_count(problem, side) < kLeastLargeTiles) continue;
    least_cost = cost;
    best = side;
  }
  return best;
}

std::unique_ptr<Kernel> integer_winograd(const ConvolutionProblem& problem,
                                         const KernelRequest& request, int tile) {
  return std::make_unique<WinogradKernel>(problem, request, tile, int16_dot_kernels());
}

std::unique_ptr<Kernel> bfloat16_winograd(const ConvolutionProblem& problem,
                                          const KernelRequest& request, const DotKernels& kernels) {
  return std::make_unique<WinogradKernel>(as_forward(problem), request, 2, kernels,
                                          WindowPairs(problem));
}

}  // namespace glueball::cpu
#endif

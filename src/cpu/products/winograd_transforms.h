// Winograd's F(m x m, 3 x 3) makes an m x m tile of output from an (m + 2) x (m + 2) patch of input
// with one multiplication for each *point* of the patch:
//
//   tile = A' [(G window G') * (B' patch B)] A
//
// Summed over channels, that is one matrix product for each point. The weight's gradient is
// G' [(A tile A') * (B' patch B)] G, summed over tiles. Channels are in the lanes throughout.
// G is scaled to have no thirds in it, so sums of small integers stay exact.
//
// The terms that a result does not depend on cancel only up to rounding, so its error follows the
// largest point, the *peak*, and not its own terms. The transforms therefore name the *doubtful*
// results, which the two kinds of repairer then compute directly. Those are the ones that
// - are not finite, or so small beside the peak that their sign or a zero may be lost;
// - are small beside the peak together with their neighbours, which shows an outlier nearby.
#pragma once

#include "cpu/products/tiles.h"

namespace glueball::cpu {

// How tiles cover one axis of an image. The pixels of a tile or a patch lie `dilation` apart, so
// that many consecutive tiles interleave.
struct TileAxis {
  int64_t extent;
  int64_t tiles;
  int64_t dilation;
  int64_t first = 0;  // where the first patch starts, which may be outside the image

  int64_t start(int64_t tile, int side) const {
    if (dilation == 1) return first + tile * side;  // divisions are slow
    return first + tile / dilation * dilation * side + tile % dilation;
  }
  bool holds(int64_t position) const { return position >= 0 && position < extent; }
};

// How a batch of channels-last images is covered by tiles, which are numbered row by row.
struct TileGrid {
  TileAxis down;
  TileAxis across;
  int64_t channels;
  int64_t pitch;  // between pixels
};

// Of the image that the pass makes, or the output, and of the patches in the other image.
TileGrid target_grid(const ConvolutionProblem& problem, int tile);
TileGrid source_grid(const ConvolutionProblem& problem, int tile);

// Where transformed values lie. The last vector of channels is there in full, even if the channels
// end before it does.
struct Points {
  float* data;
  int64_t point_stride;
  int64_t item_stride;  // between tiles; for weights, between the channels that are not in lanes
};

// The doubtful channels of one pixel in a panel. Their vectors have not been through the epilogue.
struct Doubt {
  int64_t offset;  // of the pixel in the images
  int64_t sums;    // where in the points those vectors are left, with room for the whole panel
  uint64_t channels;
  float error;  // the most that they may be off by; infinite if they must be replaced
};

struct TileGuard {
  static constexpr int32_t kUnknown = -1;

  const float* source;
  const TileGrid* patches;  // of the source
  int32_t* blanks;  // for each tile, once it is needed: a bit for each window that holds only zeros
  int64_t additions;  // made one after another in the sum for a point
  Doubt* doubts;      // with room for every pixel
};

// The sums for one filter's windows, with a row of `width` channels for each tap, and two more.
struct WindowSums {
  static constexpr int64_t kTaps = 9;
  // By how much the smallest tap of each part exceeded the part's error, summed over the parts.
  static constexpr int64_t kMargin = kTaps;
  static constexpr int64_t kPeak = kTaps + 1;  // the largest point of any part
  static constexpr int64_t kRows = kTaps + 2;

  float* data;
  int64_t width;
  int64_t additions;  // the most tiles in a part
};

// One filter's doubtful weights, as a bit for each channel in a row of words for each tap.
struct TapDoubts {
  uint64_t* bits;
  int64_t words;
  int64_t first_channel;  // of the panel at hand
};

struct WinogradTransforms {
  // B' patch B and A tile A', for the first `channels` of `count` tiles from `first` on.
  using OfImages = void (*)(const float* images, int64_t channels, const TileGrid& grid,
                            int64_t first, int64_t count, const Points& points);
  OfImages of_patches;
  OfImages of_tiles;
  // A' points A, then the epilogue, for one panel. Returns the number of doubts.
  int64_t (*to_tiles)(const Points& points, int64_t channels, const TileGrid& grid, int64_t first,
                      int64_t count, const TileGuard& guard, const FloatEpilogue& epilogue,
                      float* images);
  // G window G', for windows laid out as [count][9][width].
  void (*of_windows)(const float* windows, int64_t count, int64_t width, const Points& points);
  // G' points G, as the first part of `sums` or as one more.
  void (*to_windows)(const Points& points, const WindowSums& sums, bool is_first);
  // Notes the doubtful taps in the sums of so many parts, and sets them to zero. Returns whether
  // all the points were finite.
  bool (*clear_doubtful_taps)(const WindowSums& sums, int64_t channels, int64_t parts,
                              TapDoubts doubts);
};

// For tiles of side 2 or 4, on the current SIMD target.
const WinogradTransforms& winograd_transforms(int tile);

}  // namespace glueball::cpu

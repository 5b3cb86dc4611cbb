// Winograd's F(m x m, 3 x 3) makes an m x m tile of output from an (m + 2) x (m + 2) patch of input
// with one multiplication for each *point* of the patch:
//
//   tile = A' [(G window G') * (B' patch B)] A
//
// Summed over channels, that is one matrix product for each point. The weight's gradient is
// G' [(A tile A') * (B' patch B)] G, summed over tiles. Channels are in the lanes throughout.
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
    return first + tile / dilation * dilation * side + tile % dilation;
  }
  bool holds(int64_t position) const { return position >= 0 && position < extent; }
};

// How a batch of channels-last images is covered by tiles, which are numbered row by row.
struct TileGrid {
  TileAxis down;
  TileAxis across;
  int64_t channels;
};

// Where transformed values lie. The last vector of channels is there in full, even if the channels
// end before it does.
struct Points {
  float* data;
  int64_t point_stride;
  int64_t item_stride;  // between tiles; for weights, between the channels that are not in lanes
};

struct WinogradTransforms {
  // B' patch B and A tile A', for the first `channels` of `count` tiles from `first` on.
  void (*of_patches)(const float* images, int64_t channels, const TileGrid& grid, int64_t first,
                     int64_t count, const Points& points);
  void (*of_tiles)(const float* images, int64_t channels, const TileGrid& grid, int64_t first,
                   int64_t count, const Points& points);
  // A' points A, then the epilogue.
  void (*to_tiles)(const Points& points, int64_t channels, const TileGrid& grid, int64_t first,
                   int64_t count, const FloatEpilogue& epilogue, float* images);
  // G window G' and G' points G, for windows laid out as [count][9][width].
  void (*of_windows)(const float* windows, int64_t count, int64_t width, const Points& points);
  void (*to_windows)(const Points& points, int64_t count, int64_t width, float* windows);
};

// For tiles of side 2 or 4, on the current SIMD target.
const WinogradTransforms& winograd_transforms(int tile);

}  // namespace glueball::cpu

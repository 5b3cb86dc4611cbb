// The transforms of Winograd's F(2 x 2, 3 x 3) in bfloat16: see `winograd_transforms.h`. They add
// in float32, and round each point once.
//
// A result of this size of tile is made of its own window's pixels alone, so it needs no guard: a
// NaN or an outlier stays local, and a blank window gives zero. With 4 x 4 tiles the rounding of
// the points would be several times bfloat16's own.
#pragma once

#include "core/element_types.h"
#include "cpu/products/narrow/winograd_tiles.h"
#include "cpu/products/winograd_transforms.h"

namespace glueball::cpu {

// For a weight gradient, whose depth is the tiles: a word holds one point of two of them. They go
// to words[point][panel][pair][width].
struct TilePairs {
  const BFloat16* images;
  int64_t channels;  // at most `kWidestDots`
  const TileGrid* grid;
  int64_t first;
  int64_t count;
  uint32_t* words;
  int64_t point_stride;
  int64_t panel_stride;
  int64_t width;
};

// Rows of taps and of sums are `kWidestDots` long.
struct BFloat16Transforms {
  static constexpr int64_t kPoints = 16;
  static constexpr int64_t kTaps = 9;

  Transforms images;  // for an even number of channels
  // From the words [pair][tap][target] to the rows of a panel for each point.
  void (*of_windows)(const uint32_t* windows, int64_t pairs, int64_t width, uint32_t* rows,
                     int64_t point_stride);

  void (*of_patch_pairs)(const TilePairs& pairs);
  void (*of_tile_pairs)(const TilePairs& pairs);
  // taps = earlier + G' sums G, where `earlier` may be null.
  void (*to_windows)(const float* sums, int64_t point_stride, int64_t channels,
                     const float* earlier, float* taps);
  // Rounds taps into a row of words for each two neighbours in the windows of two channels.
  void (*round_windows)(const float* taps, int64_t channels, uint32_t* words);
};

// Those of the current SIMD target.
const BFloat16Transforms& bfloat16_transforms();

}  // namespace glueball::cpu

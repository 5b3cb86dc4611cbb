// What the narrow Winograd kernel asks of the transforms of images, in integers or in bfloat16.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace glueball::cpu {

inline constexpr int64_t kLargestSide = 4;

// Tiles that follow one another on a line.
struct InputTiles {
  std::array<const std::byte*, kLargestSide + 2> lines;  // null if outside the image
  int64_t x;                                             // of the first tile's corner
  int64_t count;
  int64_t line_pixels;
  int64_t pixel_bytes;
  int64_t channels;
  std::byte* rows;  // a row of words for each tile, at each point
  int64_t row_bytes;
  int64_t point_bytes;
};

// From sums[tile][point][column] to results[line][pixel][column].
struct OutputTiles {
  const uint32_t* sums;
  int64_t tile_stride;
  int64_t count;
  int64_t columns;
  int64_t width;
  uint32_t* results;
  int64_t line_stride;
  const uint32_t* middles;  // of the range of each column's sums, for codes
};

struct Transforms {
  void (*input)(const InputTiles& tiles);
  void (*output)(const OutputTiles& tiles);
};

}  // namespace glueball::cpu

#pragma once

#include <vector>

#include "core/specs/elementwise.h"
#include "core/specs/fields.h"
#include "core/specs/layers.h"
#include "core/specs/products.h"

namespace glueball::spec {

// Steps on 2-D images, each of which reads the result of the one before, run a few lines at a time.
// Inputs are the first image, and then the other operands of each stage. A *narrow* chain, of
// bfloat16 or codes, has only convolutions, and neither divides channels nor gives sums. Those of
// codes take the operands of `IntegerConvolution`.
struct DepthFirst {
  static constexpr std::string_view kName = "depth_first";
  struct Stage {
    enum class Kind : uint8_t {
      kStem,       // a first convolution, whose few channels may be row-major
      kPointwise,  // without strides or groups
      kSliding,    // a convolution that is depthwise, or has narrow groups
      kMaximum,
      kMap,  // with one result
    };
    friend constexpr std::string_view names_of(Kind) {
      return "stem, pointwise, sliding, maximum, map";
    }
    Kind kind;
    Shape shape;  // of its result
    DType dtype = DType::kFloat32;
    size_t operand_count = 0;
    Shape window;
    Convolution convolution;  // only the last has a residual; a maximum has just the geometry
    FusedMap map;
    size_t image_input = 0;  // the image's number among the map's inputs
    GLUEBALL_FIELDS(Stage, kind, shape, dtype, operand_count, window, convolution, map,
                    image_input);
  };
  std::vector<Stage> stages;
  // Whether threads share out channels in place of lines. Only the first stage may then mix
  // channels, and none is a map.
  bool divides_channels = false;
  bool gives_sums = false;  // a second output, which is the first summed over its pixels
  GLUEBALL_FIELDS(DepthFirst, stages, divides_channels, gives_sums);
};

}  // namespace glueball::spec

// Facts about an operator that code outside it acts on. Its entry states them with
// `Definition::trait`, so that such code needs no list of names. Python asks a node for them by
// the names below.
#pragma once

#include <string_view>

#include "glueball/operator.h"

namespace glueball {

enum class Trait : uint8_t {
  // It makes a gradient of its own, or passes none back.
  kIgnoresHeadGradient,
  // Monitors call its only input "input0". Unless an entry says otherwise, that goes for functions,
  // whose names are in lower case, and not for layers.
  kUnnamedInput,
  // Mixed precision puts it into graphs, and an export may leave it out.
  kPrecisionCast,
  // All its inputs but the first stay float32 beside float16 data.
  kFloat32Vectors,
  // In files from before MXNet 0.9.5, an axis of -1 means all axes.
  kOldAxisMeansAll,
  // Its one output is called "output0", since MXNet keeps a second out of sight.
  kNumberedOutput,
};

constexpr std::string_view names_of(Trait) {
  return "ignores_head_gradient, unnamed_input, precision_cast, float32_vectors, "
         "old_axis_means_all, numbered_output";
}

}  // namespace glueball

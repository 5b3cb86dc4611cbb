#pragma once

#include "cpu/products/problem.h"

namespace glueball::cpu {

// Calls `visit(tap, pixel)` for each tap that links `pixel` to a pixel of the other image. Pixels
// are numbered through the whole batch, and the given one is the output's if `is_output`.
template <class Visit>
void for_each_link(const ConvolutionProblem& problem, int64_t pixel, bool is_output,
                   const Visit& visit) {
  std::array<int64_t, 3> position{};
  for (size_t axis = 3; axis-- > 0;) {
    const int64_t extent = is_output ? problem.axes[axis].output : problem.axes[axis].input;
    position[axis] = pixel % extent;
    pixel /= extent;
  }
  // The index of what a tap reaches along an axis, within `outer`; negative if there is nothing.
  const auto reach = [&](int64_t outer, size_t index, int64_t tap) -> int64_t {
    const ConvolutionAxis& axis = problem.axes[index];
    if (outer < 0) return -1;
    if (is_output) {
      const int64_t source = axis.source(position[index], tap);
      return axis.holds(source) ? outer * axis.input + source : -1;
    }
    const int64_t distance = position[index] - axis.source(0, tap);
    const int64_t target = distance / axis.stride;
    const bool is_met = distance >= 0 && distance % axis.stride == 0 && target < axis.output;
    return is_met ? outer * axis.output + target : -1;
  };

  int64_t tap = 0;
  for (int64_t z = 0; z < problem.axes[0].window; ++z) {
    const int64_t plane = reach(pixel, 0, z);
    for (int64_t y = 0; y < problem.axes[1].window; ++y) {
      const int64_t line = reach(plane, 1, y);
      for (int64_t x = 0; x < problem.axes[2].window; ++x, ++tap) {
        if (const int64_t other = reach(line, 2, x); other >= 0) visit(tap, other);
      }
    }
  }
}

}  // namespace glueball::cpu

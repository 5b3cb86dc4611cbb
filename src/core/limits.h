#pragma once

namespace glueball {

// Work on a layout is quadratic in its axes.
inline constexpr int kMostAxes = 1024;

}  // namespace glueball

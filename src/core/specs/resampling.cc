#include "core/specs/resampling.h"

#include <algorithm>
#include <cstdlib>

#include "core/axes.h"

namespace glueball::spec {

std::vector<Resample::Tap> Resample::taps() const {
  std::vector<Tap> taps;
  const int64_t last = input_extent - 1;
  const auto add_linear = [&](int64_t i, double margin) {
    const double step = output_extent == 1 ? 0
                                           : (static_cast<double>(input_extent) - margin) /
                                                 (static_cast<double>(output_extent) - margin);
    const double center = (1 - margin) / 2;
    const double place = std::clamp(step * (static_cast<double>(i) + center) - center, 0.0,
                                    static_cast<double>(last));
    const auto below = static_cast<int64_t>(place);
    const double fraction = place - static_cast<double>(below);
    taps.push_back({i, below, 1 - fraction});
    if (fraction > 0) taps.push_back({i, below + 1, fraction});
  };
  for (int64_t i = 0; i < output_extent; ++i) {
    switch (method) {
      case Method::kAverage: {
        const int64_t first = i * input_extent / output_extent;
        const int64_t end = divide_up((i + 1) * input_extent, output_extent);
        for (int64_t j = first; j < end; ++j) {
          taps.push_back({i, j, 1 / static_cast<double>(end - first)});
        }
        break;
      }
      case Method::kLinear:
      case Method::kLinearAligned:
        add_linear(i, method == Method::kLinear ? 0 : 1);
        break;
      case Method::kNearest:
        taps.push_back({i, i / (output_extent / input_extent), 1});
        break;
      case Method::kReflect:
        taps.push_back({i, last - std::abs(last - std::abs(i - before)), 1});
        break;
      case Method::kEdge:
        taps.push_back({i, std::clamp<int64_t>(i - before, 0, last), 1});
        break;
    }
  }
  return taps;
}

}  // namespace glueball::spec

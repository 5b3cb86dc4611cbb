#pragma once

#include <string_view>

namespace glueball::spec {

// (queries (batch, m, width), keys (batch, n, width), values (batch, n, other width)), of any
// strides -> softmax(scale * queries transpose(keys)) values, row-major.
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
  bool operator==(const Attention&) const = default;
};

}  // namespace glueball::spec

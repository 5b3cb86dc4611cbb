#pragma once

#include <string_view>

#include "core/specs/fields.h"

namespace glueball::spec {

// (queries (batch, m, width), keys (batch, n, width), values (batch, n, other width)), of any
// strides -> softmax(scale * queries transpose(keys)) values, row-major.
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
  GLUEBALL_FIELDS(Attention, scale);
};

}  // namespace glueball::spec

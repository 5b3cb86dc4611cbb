// Making arrays from pieces, or from nothing.
#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball::spec {

// Copies each input, broadcast and in order, to its part of the output: concatenation, padding and
// the gradients of views. With `has_base`, the first part is the whole output. No others overlap.
struct Assemble {
  static constexpr std::string_view kName = "assemble";
  struct Part {
    Layout layout;
    int64_t offset = 0;  // in elements
    GLUEBALL_FIELDS(Part, layout, offset);
  };
  Layout output;
  SmallVector<Part, 2> parts;
  bool has_base = false;
  GLUEBALL_FIELDS(Assemble, output, parts, has_base);
};

// start + i * step, as int64 if both are integers and otherwise as float64.
struct Arange {
  static constexpr std::string_view kName = "arange";
  Scalar start;
  Scalar step;
  int64_t count = 0;
  GLUEBALL_FIELDS(Arange, start, step, count);
};

}  // namespace glueball::spec

// Making arrays from pieces, or from nothing.
#pragma once

#include <string_view>

#include "glueball/layout.h"

namespace glueball::spec {

// Copies each input, broadcast and in order, to its part of the output: concatenation, padding and
// the gradients of views. With `has_base`, the first part is the whole output. No others overlap.
struct Assemble {
  static constexpr std::string_view kName = "assemble";
  struct Part {
    Layout layout;
    int64_t offset = 0;  // in elements
    bool operator==(const Part&) const = default;
  };
  Layout output;
  SmallVector<Part, 2> parts;
  bool has_base = false;
  bool operator==(const Assemble&) const = default;
};

// start + i * step, as int64 if both are integers and otherwise as float64.
struct Arange {
  static constexpr std::string_view kName = "arange";
  Scalar start;
  Scalar step;
  int64_t count = 0;
  bool operator==(const Arange&) const = default;
};

}  // namespace glueball::spec

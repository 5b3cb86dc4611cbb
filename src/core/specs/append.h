#pragma once

#include "core/specs/assemble.h"

namespace glueball::spec {

// An `Assemble` of two parts that leaves the rest of its output unwritten. The first input may
// already lie in its place there.
struct Append : Assemble {
  static constexpr std::string_view kName = "append";
  bool operator==(const Append&) const = default;
};

}  // namespace glueball::spec

// For the bindings that read and write files.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "core/backend.h"

namespace glueball::python {

// For work on arrays that no other thread can reach.
template <class Work>
auto without_gil(const Work& work) {
  const BlockingScope blocking;
  return work();
}

inline std::string_view view_of(const nanobind::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

}  // namespace glueball::python

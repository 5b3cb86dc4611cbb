// For kernels that say where their packed copies keep a weight's elements.
#pragma once

#include "core/axes.h"
#include "core/backend.h"
#include "cpu/products/walk.h"

namespace glueball::cpu {

// The first `count` offsets of a walk, or all of them, in bytes.
inline std::vector<int64_t> places_of(const Walk& walk, int64_t element_bytes, int64_t count = -1) {
  std::vector<int64_t> places(count < 0 ? walk.size() : count);
  walk.list(0, std::ssize(places), places.data());
  for (int64_t& place : places) place *= element_bytes;
  return places;
}

// Every sum of one of each, with `inner` varying faster.
inline std::vector<int64_t> nested_places(const std::vector<int64_t>& outer,
                                          const std::vector<int64_t>& inner) {
  std::vector<int64_t> places;
  places.reserve(outer.size() * inner.size());
  for (const int64_t first : outer) {
    for (const int64_t second : inner) places.push_back(first + second);
  }
  return places;
}

// Of a matrix's columns, in panels of floats.
inline std::vector<int64_t> panel_places(int64_t columns, int64_t width, int64_t panel_stride) {
  return places_of({{divide_up(columns, width), panel_stride}, {width, 1}}, sizeof(float), columns);
}

}  // namespace glueball::cpu

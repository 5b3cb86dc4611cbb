// Reading the C API's arguments, and giving its results.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "capi/guard.h"
#include "core/check.h"
#include "glueball/array.h"
#include "mxnet/c_api.h"

namespace glueball::capi {

// ---- Arguments. Each `name` is the one in the header.

template <class T>
T* not_null(T* pointer, std::string_view name) {
  require(pointer != nullptr, "{} is null", name);
  return pointer;
}

// A list of no elements may be null.
template <class T>
std::span<T> elements(T* first, int64_t count, std::string_view name) {
  require(count >= 0, "the size of {} is {}", name, count);
  return {count == 0 ? first : not_null(first, name), static_cast<size_t>(count)};
}

std::vector<std::string> to_strings(const char* const* strings, int64_t count,
                                    std::string_view name);
using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;
Pairs to_pairs(const char* const* keys, const char* const* values, int64_t count);
std::map<std::string, std::string> to_map(const Pairs& pairs);

Device to_device(int kind, int id);
DType to_dtype(int code);
StorageKind to_storage_kind(int code);

template <class Extent>
Shape to_shape(const Extent* extents, int64_t rank) {
  const std::span<const Extent> all = elements(extents, rank, "shape");
  return {all.begin(), all.end()};
}

// Shape i has the extents from `starts[i]` up to `starts[i + 1]`.
template <class Start, class Extent>
std::vector<Shape> to_shapes(int64_t count, const Start* starts, const Extent* extents) {
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = not_null(starts, "the index of the shapes")[i];
    const int64_t end = starts[i + 1];
    require(begin >= 0 && begin <= end, "the index of the shapes must rise, but goes from {} to {}",
            begin, end);
    const std::span<const Extent> all = elements(extents, end, "the data of the shapes");
    shapes.emplace_back(all.begin() + begin, all.end());
  }
  return shapes;
}

// ---- Results. A function keeps its own in a `thread_local`, until the thread calls it again.

// Throws if an extent does not fit.
template <class Extent>
std::vector<Extent> to_extents(const Shape& shape) {
  for (const int64_t extent : shape) {
    require(extent == static_cast<Extent>(extent), "the shape {} is too large for 32-bit extents",
            shape);
  }
  return {shape.begin(), shape.end()};
}

class KeptStrings {
 public:
  const char** keep(std::vector<std::string> strings);
  const char** data() { return pointers_.data(); }
  uint32_t size() const { return pointers_.size(); }

 private:
  std::vector<std::string> strings_;
  std::vector<const char*> pointers_;
};

// Writes the strings' number and their list.
void give_strings(KeptStrings& kept, std::vector<std::string> strings, uint32_t* count,
                  const char*** list);

}  // namespace glueball::capi

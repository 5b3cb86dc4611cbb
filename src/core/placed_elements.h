#pragma once

#include "core/buffer.h"

namespace glueball {

// The elements of an array in host memory, as they lie in a packed copy of it.
class PlacedElements {
 public:
  PlacedElements(Ref<Buffer> packed, Placement placement, size_t element_bytes)
      : packed_(std::move(packed)),
        placement_(std::move(placement)),
        element_bytes_(element_bytes) {}

  // Whether `fill` would write these very bytes. Any placement may be tried.
  bool matches(const std::byte* elements, size_t bytes) const;
  void fill(std::byte* elements) const;

 private:
  // Calls `visit(offset in the array, packed row, places in that row)`, in an order that suits the
  // cache.
  template <class Visit>
  void for_each_run(const Visit& visit) const;

  Ref<Buffer> packed_;
  Placement placement_;
  size_t element_bytes_;
};

}  // namespace glueball

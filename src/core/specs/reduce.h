#pragma once

#include <string_view>

#include "core/specs/fields.h"
#include "glueball/layout.h"

namespace glueball {

enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin };
constexpr std::string_view names_of(Reduction) { return "sum, product, max, min"; }

namespace spec {

// The input has any strides. The output has its dtype and rank, with extent 1 on `axes`, which are
// normalized and sorted. NaN wins a maximum or minimum.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Reduction reduction;
  Ints axes;
  GLUEBALL_FIELDS(Reduce, reduction, axes);
};

// The int64 position of the first maximum or minimum along `axis`, which keeps extent 1.
struct ArgReduce {
  static constexpr std::string_view kName = "arg_reduce";
  Reduction reduction;
  int axis;
  GLUEBALL_FIELDS(ArgReduce, reduction, axis);
};

}  // namespace spec
}  // namespace glueball

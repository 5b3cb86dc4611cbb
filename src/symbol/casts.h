// Mixed precision written into a graph as `amp_cast` nodes, so that a file can keep it.
#pragma once

#include <set>
#include <string>

#include "glueball/symbol.h"
#include "ops/mixed_precision.h"

namespace glueball {

using Names = std::set<std::string, std::less<>>;

// A graph that computes what `symbol` does under `mode`. The nodes in `excluded` get the dtypes
// that they had.
Symbol with_casts(const Symbol& symbol, const MixedPrecision& mode, const Names& excluded = {});

// A graph in which the variables that are only ever cast to `dtype` have it themselves, unless they
// are among `kept`.
Symbol with_narrow_variables(const Symbol& symbol, DType dtype, const Names& kept);

}  // namespace glueball

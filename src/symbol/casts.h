// Mixed precision written into a graph as `amp_cast` nodes, so that a file can keep it.
#pragma once

#include "ops/mixed_precision.h"
#include "symbol/rewriter.h"

namespace glueball {

// A graph that computes what `symbol` does under `mode`. The nodes in `excluded` get the dtypes
// that they had.
Symbol with_casts(const Symbol& symbol, const MixedPrecision& mode, const Names& excluded = {});

// A graph in which the variables that are only ever cast to `dtype` have it themselves, unless they
// are among `kept`.
Symbol with_narrow_variables(const Symbol& symbol, DType dtype, const Names& kept);

}  // namespace glueball

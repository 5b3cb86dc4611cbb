// Recognises the activations that multiply a value by a function of itself, however they are
// spelled.
#pragma once

#include <optional>

#include "core/specs/products.h"
#include "plan/rewriter.h"

namespace glueball::plan {

struct Gate {
  spec::Epilogue::Activation activation;  // swish, hard swish or GELU
  float slope = 0;
  float intercept = 0;
  SmallVector<const Graph::Node*, 8> nodes;  // in order; only the last is read from outside
};

// The gate whose nodes are all that read `input`, if there is one.
std::optional<Gate> find_gate(const Rewriter& rewriter, ValueId input);

}  // namespace glueball::plan

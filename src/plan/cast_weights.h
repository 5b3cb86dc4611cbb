// A convolution packs its bfloat16 weight straight from the float32 parameter. A cast in the
// prologue would be a third copy wherever the packed one cannot stand for it, as with Winograd's.
#pragma once

#include <memory>

#include "core/backend.h"
#include "plan/program.h"

namespace glueball::plan {

inline constexpr size_t kWeightInput = 1;

// The node that makes a convolution's weight, if it only casts a large input on a CPU. This depends
// on no kernel, since plans for other sizes may share the prologue.
const Graph::Node* weight_cast_of(const Graph& graph, const Graph::Node& node);

// Like `product`, but its weight is packed from the input of `cast`, which writes `cast_bytes`.
std::unique_ptr<Kernel> with_weight_cast(std::unique_ptr<Kernel> product,
                                         std::unique_ptr<Kernel> cast, size_t cast_bytes);

}  // namespace glueball::plan

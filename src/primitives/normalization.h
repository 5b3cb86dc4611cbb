// The fused forms of batch normalisation, for the planner. Operands are laid out as the specs ask.
#pragma once

#include "core/specs/layers.h"
#include "glueball/array.h"

namespace glueball {

Array apply_batch_norm(const spec::BatchNorm& spec, Arrays inputs);
ArrayList apply_batch_norm_gradient(const spec::BatchNormGradient& spec, Arrays inputs);

}  // namespace glueball

// Attention in one step, which never stores its scores. Only plans make these, from products and a
// softmax that have been checked, and so neither has a gradient.
#pragma once

#include "core/specs/attention.h"
#include "glueball/array.h"

namespace glueball {

Array attention(const spec::Attention& spec, Arrays inputs);
ArrayList attention_gradient(const spec::AttentionGradient& spec, Arrays inputs);

}  // namespace glueball

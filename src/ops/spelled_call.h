// Calls of operators whose settings come as text.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "glueball/operator.h"

namespace glueball {

// A setting's name, and its value as JSON spells it.
using SpelledSetting = std::pair<std::string_view, std::string_view>;

// `inputs` are those that the operator has with these settings, in order. `out` is as for
// `Operator::call`. An operator without inputs takes from it the shape, dtype and device that the
// settings leave open.
ArrayList call_spelled(const Operator& op, Arrays inputs, std::span<const SpelledSetting> settings,
                       const Array& out = {});

}  // namespace glueball

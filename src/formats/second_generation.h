// How MXNet 2.0 spells graph nodes that 1.9.1 spells otherwise.
#pragma once

#include <string>

#include "glueball/symbol.h"

namespace glueball {

// Rewrites a node's operator and attributes as the operator table has them. What it does not know
// it leaves, for the table to accept or refuse.
void respell_second_generation(std::string& op, TextAttributes& attributes);

}  // namespace glueball

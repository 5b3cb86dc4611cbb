// Graphs and plans as text, for people.
#pragma once

#include <string>
#include <string_view>

#include "glueball/executor.h"

namespace glueball {

// With escapes for the control characters, which a terminal would obey. Names come from any file.
std::string without_controls(std::string_view text);

// One node on each line.
std::string listing_of(const Symbol& symbol);
// The steps and memory of the executor's plan: for training, if it has gradients.
std::string listing_of(const SymbolBinder& binder, const Executor& executor);

}  // namespace glueball

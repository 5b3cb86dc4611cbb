// Quantized graphs that Glueball 0.1.0 saved.
#pragma once

#include "glueball/symbol.h"

namespace glueball {

// Those graphs spread a range over 127 or 255 levels, and gave uint8 codes a zero point where the
// range was the data's own. This gives their roundings the settings that now mean the same. Any
// other graph is returned as it is.
Symbol with_upgraded_roundings(const Symbol& symbol);

}  // namespace glueball

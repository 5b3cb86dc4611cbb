// An ordinary store first reads its cache line. For a result that would not stay in the caches
// anyway, stores that bypass them save that traffic.
#pragma once

#include <hwy/cache_control.h>

#include "glueball/layout.h"

namespace glueball::cpu {

inline bool is_worth_streaming(const Layout& output) { return output.bytes() >= size_t{32} << 20; }

// A task that streamed calls this last, so that other threads see its stores.
inline void finish_streaming() { hwy::FlushStream(); }

}  // namespace glueball::cpu

// Compiled kernels, kept on disk between processes.
//
// - An entry holds all that it was made from, so it is never taken for another's.
// - It appears whole or not at all. One that is damaged is compiled again.
// - Kernels are compiled all the same if the folder cannot be read or written.
#pragma once

#include <string>

#include "cuda/plugin.h"

namespace glueball::cuda {

// `GLUEBALL_KERNEL_CACHE`, or else a folder in the user's cache. Empty for no cache.
std::string kernel_cache_folder();

// What `compiler.compile` gives.
std::string compile_cached(Compiler& compiler, const std::string& source, int compute_capability,
                           const std::string& folder);

}  // namespace glueball::cuda

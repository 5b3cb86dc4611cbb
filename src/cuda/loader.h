// Finds the plug-in that suits this machine's driver and libraries.
#pragma once

#include <span>
#include <string>

#include "cuda/plugin.h"

namespace glueball::cuda {

// The newest that starts. Plug-ins lie beside the binary that holds the engine, or in the folder
// that GLUEBALL_CUDA_PLUGINS names. Throws, saying what is missing, if none can be used.
Plugin& load_plugin(std::span<const std::string> package_folders);

}  // namespace glueball::cuda

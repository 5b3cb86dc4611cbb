// The parts of a plug-in, one for each of NVIDIA's libraries.
#pragma once

#include <memory>

#include "cuda/libraries.h"
#include "cuda/plugin.h"
#include "glueball/error.h"

namespace glueball::cuda {

std::unique_ptr<Compiler> make_nvrtc_compiler();
std::unique_ptr<Blas> make_cublas();
std::unique_ptr<Dnn> make_cudnn();
// Such as "9.13.0".
std::string cudnn_version();

}  // namespace glueball::cuda

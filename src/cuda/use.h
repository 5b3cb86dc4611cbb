#pragma once

namespace glueball::cuda {

// Whether this process has done any work on a GPU. Asking starts nothing.
bool is_gpu_in_use();

}  // namespace glueball::cuda

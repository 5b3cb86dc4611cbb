# Added once for each toolkit: see cmake/cuda.cmake.
glueball_add_cuda_plugin("${glueball_cuda_root}")

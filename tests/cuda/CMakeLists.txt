# The plug-ins and the simulated GPU, without the engine. tests/cuda/run builds this.
cmake_minimum_required(VERSION 3.24)
project(glueball_cuda_tests LANGUAGES CXX)

include(../../cmake/options.cmake)
include(../../cmake/compiler.cmake)
include(../../cmake/cuda.cmake)

add_subdirectory(simulator)

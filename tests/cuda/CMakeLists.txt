# The plug-ins and the simulated GPU, without the engine. tests/cuda/run builds this.
cmake_minimum_required(VERSION 3.24)
project(glueball_cuda_tests LANGUAGES CXX)

include(../../cmake/options.cmake)
include(../../cmake/compiler.cmake)
# A plug-in may use no symbol of the engine.
set(CMAKE_MODULE_LINKER_FLAGS "${CMAKE_MODULE_LINKER_FLAGS} -Wl,--no-undefined")
include(../../cmake/cuda.cmake)

# The rest uses the last toolkit in GLUEBALL_CUDA.
find_package(CUDAToolkit 12 REQUIRED)
find_package(GTest REQUIRED)
glueball_find_cudnn()

add_library(least_driver SHARED least_driver.cc)
set_target_properties(least_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY least)
target_link_libraries(least_driver PRIVATE glueball_compiler CUDA::toolkit)

add_executable(cudnn_plans_test cudnn_plans_test.cc ../../src/cuda/plugin/cudnn.cc)
target_include_directories(cudnn_plans_test PRIVATE ../../include ../../src)
target_include_directories(cudnn_plans_test SYSTEM PRIVATE "${cudnn_include}")
target_link_libraries(cudnn_plans_test
                      PRIVATE glueball_compiler CUDA::toolkit "${cudnn_library}" GTest::gtest_main)
target_compile_options(cudnn_plans_test PRIVATE -O0)
target_link_options(cudnn_plans_test PRIVATE LINKER:--enable-new-dtags
                    LINKER:--wrap=cudnnCreate,--wrap=cudnnDestroy,--wrap=cudnnBackendSetAttribute)

add_subdirectory(simulator)

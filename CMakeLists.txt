cmake_minimum_required(VERSION 3.24)
project(glueball VERSION 0.1.0 LANGUAGES CXX)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/compiler.cmake)

# Kernels and operators register themselves, so a new source file needs no entry anywhere.
file(GLOB_RECURSE glueball_sources CONFIGURE_DEPENDS
     src/core/*.cc src/cpu/*.cc src/primitives/*.cc src/ops/*.cc src/symbol/*.cc src/plan/*.cc
     src/formats/*.cc)

# An object library, since a linker drops the members of an archive that nothing refers to.
add_library(glueball_objects OBJECT ${glueball_sources})
target_include_directories(glueball_objects PUBLIC include src)
target_link_libraries(glueball_objects
                      PUBLIC glueball_compiler fmt::fmt hwy::hwy Threads::Threads LAPACK::LAPACK
                      PRIVATE nlohmann_json::nlohmann_json)

if(GLUEBALL_PYTHON)
  add_subdirectory(src/python)
endif()
if(GLUEBALL_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

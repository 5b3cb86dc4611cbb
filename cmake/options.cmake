# Every build option. docs/building.md describes them.
option(GLUEBALL_PYTHON "Build the Python extension" OFF)
option(GLUEBALL_PROFILER "Build the profiler's hooks, which cost a branch each while it is off" ON)
option(GLUEBALL_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

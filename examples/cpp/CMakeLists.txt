cmake_minimum_required(VERSION 3.24)
project(glueball_examples LANGUAGES C CXX)

# Glueball's own build includes this folder too, and has the target already.
if(NOT TARGET glueball::glueball)
  find_package(glueball 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE glueball::glueball Threads::Threads)

foreach(source arrays.cc train.cc predict.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE glueball::glueball)
endforeach()

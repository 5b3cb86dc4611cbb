# Built alone, this shows that a project with no C++ can use the installed package.
cmake_minimum_required(VERSION 3.24)
project(glueball_c_test LANGUAGES C)

if(NOT TARGET glueball::glueball)
  find_package(glueball REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(predict_test predict_test.c)
target_link_libraries(predict_test PRIVATE glueball::glueball Threads::Threads m)
target_compile_options(predict_test PRIVATE -std=c99 -Wall -Wextra -Wpedantic)
add_test(NAME predict_test COMMAND predict_test)

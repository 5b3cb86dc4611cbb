# Built alone, this shows that a project with no C++ can use the installed package.
cmake_minimum_required(VERSION 3.24)
project(glueball_c_test LANGUAGES C)

if(NOT TARGET glueball::glueball)
  find_package(glueball REQUIRED)
endif()
find_package(Threads REQUIRED)

set(warnings "$<$<COMPILE_LANGUAGE:C>:-std=c99;-Wall;-Wextra;-Wpedantic>")
file(GLOB api_tests CONFIGURE_DEPENDS api/*.c)
add_executable(predict_test predict_test.c)
add_executable(c_api_test ${api_tests})
foreach(test predict_test c_api_test)
  target_link_libraries(${test} PRIVATE glueball::glueball Threads::Threads m)
  target_compile_options(${test} PRIVATE ${warnings})
  add_test(NAME ${test} COMMAND ${test})
endforeach()

# The same under AddressSanitizer. Only the C API and the tests are compiled again, the former as one
# file. The engine's ordinary objects still get the sanitizer's malloc and memcpy.
if(TARGET glueball_objects AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_executable(c_api_test_sanitized ${api_tests} ${glueball_api_sources})
  target_link_libraries(c_api_test_sanitized PRIVATE glueball_objects m)
  target_compile_options(c_api_test_sanitized PRIVATE -O0 -fsanitize=address ${warnings})
  target_link_options(c_api_test_sanitized PRIVATE -fsanitize=address)
  set_target_properties(c_api_test_sanitized PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # The stubs disagree with the declarations that the other files include.
  set_property(SOURCE ${api_tests} "${glueball_SOURCE_DIR}/src/capi/refused.cc"
               PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  add_test(NAME c_api_test_sanitized COMMAND c_api_test_sanitized)
endif()

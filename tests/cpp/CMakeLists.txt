file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(glueball_tests ${sources} ../fuzz/targets.cc)
target_link_libraries(glueball_tests PRIVATE glueball_objects glueball_api GTest::gtest_main)
set_property(SOURCE fuzz_test.cc PROPERTY COMPILE_DEFINITIONS
             "GLUEBALL_FUZZ_CORPUS=\"${PROJECT_SOURCE_DIR}/tests/fuzz/corpus\"")
set_property(SOURCE api_test.cc PROPERTY COMPILE_DEFINITIONS
             "GLUEBALL_FIXTURES=\"${PROJECT_SOURCE_DIR}/tests/fixtures\"")
# The tests' own code is not worth the time that optimising it takes.
target_compile_options(glueball_tests PRIVATE -O0)
add_test(NAME glueball_tests COMMAND glueball_tests)

# One binary, mxnet/libmxnet.so, holds the engine, the C API and Python's bindings. So a wheel has one
# copy of the engine, and calls from Python cross no boundary between libraries. The extension
# `_core` only leads to it.
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS entry/core.cc)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(glueball_bindings OBJECT ${sources})
nanobind_disable_stack_protector(glueball_bindings)
target_link_libraries(glueball_bindings PRIVATE nanobind-static glueball_objects)

# With weak references to Python, programs in other languages can load the library without it.
add_custom_command(OUTPUT bindings.o
                   COMMAND "${CMAKE_LINKER}" -r -o bindings.o $<TARGET_OBJECTS:glueball_bindings>
                           $<TARGET_FILE:nanobind-static>
                   COMMAND "${CMAKE_OBJCOPY}" --wildcard --weaken-symbol=Py* --weaken-symbol=_Py*
                           bindings.o
                   DEPENDS glueball_bindings nanobind-static $<TARGET_OBJECTS:glueball_bindings>
                   COMMENT "Joining Python's bindings"
                   COMMAND_EXPAND_LISTS VERBATIM)
add_library(mxnet SHARED bindings.o)
target_link_libraries(mxnet PRIVATE glueball_objects glueball_api)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(mxnet PRIVATE LINKER:--gc-sections "LINKER:--version-script=${exports}")
set_target_properties(mxnet PROPERTIES LINK_DEPENDS "${exports}" LINKER_LANGUAGE CXX)

# The old kind of search path comes before LD_LIBRARY_PATH, where MXNet's own library may lie.
target_link_libraries(_core PRIVATE mxnet)
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
set_target_properties(_core PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN"
                      INSTALL_RPATH_USE_LINK_PATH OFF)

if(SKBUILD)
  # A wheel's build leaves the source tree alone.
  set(package_root "${CMAKE_CURRENT_BINARY_DIR}/package")
  file(COPY "${PROJECT_SOURCE_DIR}/python/mxnet" DESTINATION "${package_root}"
       PATTERN "*.so" EXCLUDE PATTERN "_generated" EXCLUDE)
  install(TARGETS _core mxnet LIBRARY DESTINATION mxnet)
  install(DIRECTORY "${package_root}/mxnet/_generated" DESTINATION mxnet)
else()
  # Beside the Python source, so that a checkout is importable as it stands.
  set(package_root "${PROJECT_SOURCE_DIR}/python")
endif()
set_target_properties(_core mxnet PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package_root}/mxnet")

add_custom_target(stubs ALL
                  COMMAND "${Python_EXECUTABLE}" -m mxnet._stubs
                  WORKING_DIRECTORY "${package_root}"
                  COMMENT "Writing the operators' stubs for editors")
add_dependencies(stubs _core)

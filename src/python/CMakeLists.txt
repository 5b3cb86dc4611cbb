file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE glueball_objects)

if(SKBUILD)
  # A wheel's build leaves the source tree alone.
  set(package_root "${CMAKE_CURRENT_BINARY_DIR}/package")
  file(COPY "${PROJECT_SOURCE_DIR}/python/mxnet" DESTINATION "${package_root}"
       PATTERN "*.so" EXCLUDE PATTERN "_generated" EXCLUDE)
  install(TARGETS _core LIBRARY DESTINATION mxnet)
  install(DIRECTORY "${package_root}/mxnet/_generated" DESTINATION mxnet)
else()
  # Beside the Python source, so that a checkout is importable as it stands.
  set(package_root "${PROJECT_SOURCE_DIR}/python")
endif()
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package_root}/mxnet")

add_custom_target(stubs ALL
                  COMMAND "${Python_EXECUTABLE}" -m mxnet._stubs
                  WORKING_DIRECTORY "${package_root}"
                  COMMENT "Writing the operators' stubs for editors")
add_dependencies(stubs _core)

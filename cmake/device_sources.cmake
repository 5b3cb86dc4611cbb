# Embeds the sources of the GPU's kernels in the library, which compiles them when they are needed.
# The build runs this file again as a script, which writes OUTPUT from FILES.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH top)

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(path IN LISTS FILES)
    file(READ "${top}/src/${path}" text)
    string(APPEND entries "    {\"${path}\", R\"source(${text})source\"},\n")
  endforeach()
  file(WRITE "${OUTPUT}" "#include \"cuda/generated/device_function.h\"

std::span<const glueball::cuda::DeviceFile> glueball::cuda::device_files() {
  static constexpr DeviceFile kFiles[] = {\n${entries}  };
  return kFiles;
}\n")
  return()
endif()

file(GLOB device_files CONFIGURE_DEPENDS RELATIVE "${top}/src"
     "${top}/src/core/scalar/*" "${top}/src/cuda/generated/device/*")
list(TRANSFORM device_files PREPEND "${top}/src/" OUTPUT_VARIABLE device_paths)
set(embedded "${PROJECT_BINARY_DIR}/device_files.cc")
add_custom_command(OUTPUT "${embedded}"
                   COMMAND "${CMAKE_COMMAND}" "-DFILES=${device_files}" "-DOUTPUT=${embedded}"
                           -P "${CMAKE_CURRENT_LIST_FILE}"
                   DEPENDS ${device_paths} "${CMAKE_CURRENT_LIST_FILE}"
                   COMMENT "Embedding the sources of the GPU's kernels" VERBATIM)
target_sources(glueball_objects PRIVATE "${embedded}")

# Stand-ins for NVIDIA's libraries, under their names, in <build>/simulator. See simulator.h.
find_package(CUDAToolkit 12 REQUIRED)
find_package(fmt 9 REQUIRED)
glueball_find_cudnn()
set(top "${CMAKE_CURRENT_SOURCE_DIR}/../../..")

function(add_stand_in name version)
  add_library(simulated_${name} SHARED ${ARGN})
  set_target_properties(simulated_${name} PROPERTIES
                        OUTPUT_NAME ${name} SOVERSION ${version} CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/simulator")
  target_include_directories(simulated_${name} PRIVATE "${top}/include" "${top}/src")
  target_include_directories(simulated_${name} SYSTEM PRIVATE "${cudnn_include}")
  target_link_libraries(simulated_${name} PRIVATE glueball_compiler CUDA::toolkit)
  # NVIDIA's symbols have the library's name as their version.
  target_link_options(simulated_${name} PRIVATE -fuse-ld=bfd LINKER:--default-symver)
endfunction()

add_stand_in(cuda 1 driver.cc kernel.cc memory.cc)
target_link_libraries(simulated_cuda PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(simulated_cuda PRIVATE "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\""
                           "BUILTINS_FILE=\"${CMAKE_CURRENT_SOURCE_DIR}/builtins.h\"")
# A fortified longjmp refuses to change stacks.
target_compile_options(simulated_cuda PRIVATE -U_FORTIFY_SOURCE)

add_stand_in(nvrtc ${CUDAToolkit_VERSION_MAJOR} nvrtc.cc)

# For its 16-bit floats. The linker drops the rest, which needs the engine.
add_library(simulated_dtypes STATIC "${top}/src/core/dtype.cc")
target_include_directories(simulated_dtypes PRIVATE "${top}/include" "${top}/src")
target_compile_options(simulated_dtypes PRIVATE -ffunction-sections)
target_link_libraries(simulated_dtypes PUBLIC glueball_compiler fmt::fmt)

add_stand_in(cublas ${CUDAToolkit_VERSION_MAJOR} cublas.cc)
add_stand_in(cudnn 9 cudnn.cc)
foreach(library simulated_cublas simulated_cudnn)
  target_link_libraries(${library} PRIVATE simulated_cuda simulated_dtypes)
  target_link_options(${library} PRIVATE LINKER:--gc-sections,--exclude-libs,ALL)
endforeach()

add_executable(compile_kernels ../compile_kernels.cc)
target_include_directories(compile_kernels PRIVATE "${top}/src")
target_link_options(compile_kernels PRIVATE LINKER:--no-as-needed)
target_link_libraries(compile_kernels PRIVATE glueball_compiler simulated_cuda ${CMAKE_DL_LIBS})

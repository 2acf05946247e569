set(CONVOY_CUDA_ARCHITECTURES "75;80;90a" CACHE STRING "GPU architectures to compile for; 90a adds Hopper's own kernels")

find_package(CUDAToolkit 12.0 REQUIRED)

# Machine code for each architecture, and PTX of the last portable one, which the driver compiles for newer cards.
set(architectures)
foreach(architecture IN LISTS CONVOY_CUDA_ARCHITECTURES)
  list(APPEND architectures -gencode=arch=compute_${architecture},code=sm_${architecture})
  if(architecture MATCHES "^[0-9]+$")
    set(portable_code -gencode=arch=compute_${architecture},code=compute_${architecture})
  endif()
endforeach()

convoy_sources(sources *.cpp *.cu)
set(hopper_sources ${sources})
list(FILTER hopper_sources INCLUDE REGEX "_hopper\\.cu$")
list(FILTER sources EXCLUDE REGEX "_hopper\\.cu$")
set(kernel_sources ${sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${architectures};${portable_code}")
set_source_files_properties(${hopper_sources} PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)

convoy_library(cuda ${sources})
if("90a" IN_LIST CONVOY_CUDA_ARCHITECTURES)
  target_sources(convoy_cuda PRIVATE ${hopper_sources})
  target_compile_definitions(convoy_cuda PRIVATE CONVOY_WITH_HOPPER)
endif()
set_target_properties(convoy_cuda PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY None)
target_compile_options(convoy_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;--expt-relaxed-constexpr>")
# The static runtime opens the driver when it is first used, so one build runs with and without a GPU.
target_link_libraries(convoy_cuda PUBLIC Convoy::backend_common PRIVATE CUDA::cudart_static)

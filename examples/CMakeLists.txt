# A project of its own: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where Convoy is installed>
cmake_minimum_required(VERSION 3.22)
project(ConvoyExamples LANGUAGES C CXX)

if(NOT TARGET Convoy::core)
  find_package(Convoy 0.1 REQUIRED)
endif()

add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE Convoy::net Convoy::backends)

add_executable(detect-c detect.c)
target_link_libraries(detect-c PRIVATE Convoy::c)

add_executable(sparse-by-hand sparse_by_hand.cpp)
target_link_libraries(sparse-by-hand PRIVATE Convoy::ops Convoy::backends)

add_executable(outside-op outside_op.cpp)
target_link_libraries(outside-op PRIVATE Convoy::net Convoy::backends)

add_executable(outside-backend outside_backend.cpp)
target_link_libraries(outside-backend PRIVATE Convoy::net Convoy::backends)

if(Convoy_CUDA OR CONVOY_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
if(CUDAToolkit_FOUND)
  add_executable(cuda-host cuda_host.c)
  target_link_libraries(cuda-host PRIVATE Convoy::c CUDA::cudart_static)
endif()

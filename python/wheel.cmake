# A wheel's defaults. `pip install -C cmake.define.NAME=VALUE` changes one.
set(CONVOY_PYTHON ON CACHE BOOL "")
set(CONVOY_TESTS OFF CACHE BOOL "")
set(CONVOY_C_API OFF CACHE BOOL "")
set(CONVOY_INSTALL OFF CACHE BOOL "")
set(CONVOY_ONEDNN OFF CACHE BOOL "") # The machine that installs the wheel may lack it.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")

find_program(CONVOY_NVCC NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
if(CONVOY_NVCC)
  execute_process(COMMAND ${CONVOY_NVCC} --version OUTPUT_VARIABLE about_nvcc)
  if(about_nvcc MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(CONVOY_CUDA ON CACHE BOOL "")
  endif()
endif()

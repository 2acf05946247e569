# convoy_dependency(<name>) provides a library's target: the installed one, or else a pinned release that it fetches.
#
#   hwy            hwy::hwy
#   doctest        doctest::doctest
#   Eigen3         Eigen3::Eigen
#   CLI11          CLI11::CLI11
#   nlohmann_json  nlohmann_json::nlohmann_json
#   stb            stb::stb
#   protozero      protozero::protozero
#   dlpack         dlpack::dlpack
include_guard()
include(FetchContent)

# Sets `source` to the fetched folder. The library's own build is not run.
function(convoy_fetch name repository revision)
  message(STATUS "${name} is not installed: fetching ${revision}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${revision} GIT_SUBMODULES "" SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source)
  set(source ${source} PARENT_SCOPE)
endfunction()

function(convoy_headers target)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${ARGN})
endfunction()

# Find or fetch a library of headers alone. The trailing arguments are its include folders.
function(convoy_header_dependency name minimum target repository revision)
  if(NOT TARGET ${target})
    find_package(${name} ${minimum} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target})
    convoy_fetch(${name} ${repository} ${revision})
    list(TRANSFORM ARGN PREPEND ${source}/ OUTPUT_VARIABLE folders)
    convoy_headers(${target} ${folders})
  endif()
endfunction()

function(convoy_highway)
  if(NOT TARGET hwy::hwy)
    find_package(hwy 1.0.3 CONFIG QUIET)
  endif()
  if(NOT TARGET hwy::hwy)
    convoy_fetch(hwy https://github.com/google/highway.git 1.0.7)
    foreach(part TESTS EXAMPLES CONTRIB INSTALL)
      set(HWY_ENABLE_${part} OFF CACHE BOOL "")
    endforeach()
    set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
    add_subdirectory(${source} ${PROJECT_BINARY_DIR}/hwy EXCLUDE_FROM_ALL)
    if(NOT TARGET hwy::hwy)
      convoy_headers(hwy::hwy ${source})
      target_link_libraries(hwy::hwy INTERFACE hwy)
    endif()
  endif()
endfunction()

# The same for a library that installs no CMake package, and is found by one of its headers.
function(convoy_bare_dependency name header repository revision folder)
  if(NOT TARGET ${name}::${name})
    string(TOUPPER CONVOY_${name}_INCLUDE_DIR variable)
    find_path(${variable} ${header} PATH_SUFFIXES ${name})
    set(found ${${variable}})
    if(NOT found)
      convoy_fetch(${name} ${repository} ${revision})
      set(found ${source}/${folder})
    endif()
    convoy_headers(${name}::${name} ${found})
  endif()
endfunction()

function(convoy_dependency name)
  if(name STREQUAL "hwy")
    convoy_highway()
  elseif(name STREQUAL "stb")
    convoy_bare_dependency(stb stb_image.h https://github.com/nothings/stb.git f0569113c93ad095470c54bf34a17b36646bbbb5 .)
  elseif(name STREQUAL "protozero")
    convoy_bare_dependency(protozero protozero/pbf_reader.hpp https://github.com/mapbox/protozero.git v1.7.1 include)
  elseif(name STREQUAL "dlpack")
    convoy_bare_dependency(dlpack dlpack/dlpack.h https://github.com/dmlc/dlpack.git v0.8 include)
  elseif(name STREQUAL "doctest")
    convoy_header_dependency(doctest 2.4 doctest::doctest https://github.com/doctest/doctest.git v2.4.11 .)
  elseif(name STREQUAL "Eigen3")
    convoy_header_dependency(Eigen3 3.4 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0 .)
  elseif(name STREQUAL "CLI11")
    convoy_header_dependency(CLI11 2.1 CLI11::CLI11 https://github.com/CLIUtils/CLI11.git v2.4.2 include)
  elseif(name STREQUAL "nlohmann_json")
    convoy_header_dependency(nlohmann_json 3.10 nlohmann_json::nlohmann_json https://github.com/nlohmann/json.git
                             v3.11.3 include)
  else()
    message(FATAL_ERROR "convoy_dependency: unknown library ${name}")
  endif()
endfunction()

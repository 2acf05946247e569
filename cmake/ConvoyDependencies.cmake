# convoy_dependency(<name>) provides a library's target: the installed one, or else a pinned release that it fetches.
#
#   hwy            hwy::hwy
#   doctest        doctest::doctest
#   Eigen3         Eigen3::Eigen
#   CLI11          CLI11::CLI11
#   nlohmann_json  nlohmann_json::nlohmann_json
#   stb            stb::stb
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

function(convoy_stb)
  if(NOT TARGET stb::stb)
    find_path(CONVOY_STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
    set(source ${CONVOY_STB_INCLUDE_DIR})
    if(NOT source)
      convoy_fetch(stb https://github.com/nothings/stb.git f0569113c93ad095470c54bf34a17b36646bbbb5)
    endif()
    convoy_headers(stb::stb ${source})
  endif()
endfunction()

function(convoy_dependency name)
  if(name STREQUAL "hwy")
    convoy_highway()
  elseif(name STREQUAL "stb")
    convoy_stb()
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

# The parsers under libFuzzer and two sanitizers, without any backend. It needs Clang.
cmake_minimum_required(VERSION 3.22)
project(ConvoyFuzzer LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

get_filename_component(root ../../.. ABSOLUTE)
include(${root}/cmake/ConvoyDependencies.cmake)
convoy_dependency(nlohmann_json)
convoy_dependency(protozero)
link_libraries(nlohmann_json::nlohmann_json protozero::protozero)
foreach(folder core/include ops/include net/include net/src . tests)
  include_directories(${root}/${folder})
endforeach()
add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION _GLIBCXX_ASSERTIONS)
add_compile_options(-gline-tables-only -ffp-contract=off)

function(fuzzer_sources target)
  list(TRANSFORM ARGN PREPEND ${root}/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory> <optional> <ostream>
                                              <span> <unordered_set> <variant> <vector>)
endfunction()

# What a file's bytes reach.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(convoy-fuzz)
fuzzer_sources(convoy-fuzz
  core/src/dtype.cpp core/src/*tensor*.cpp ops/src/*.cpp
  net/src/evaluation/truth/*.cpp
  net/src/import/*.cpp net/src/io/file.cpp net/src/io/npy.cpp net/src/io/text.cpp
  net/src/graph/graph.cpp net/src/graph/program.cpp
  net/src/vision/box_lists.cpp net/src/tuning/agreement.cpp net/src/tuning/json_fields.cpp net/src/tuning/profile.cpp
  video/io.cpp video/picture.cpp video/y4m.cpp tests/fuzz/targets.cpp)
target_compile_options(convoy-fuzz PRIVATE -O1 ${sanitizers})
target_link_options(convoy-fuzz PRIVATE ${sanitizers})

# The rest, which compiles far quicker as it is: the mutator, and the network that a profile is read for.
add_library(support STATIC)
# The linker takes from it only what the files above lack.
fuzzer_sources(support tests/fuzz/fuzzer/*.cpp core/src/*.cpp net/src/*.cpp)
target_link_libraries(convoy-fuzz PRIVATE support)

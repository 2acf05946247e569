# A program that builds Convoy from source: by add_subdirectory, or with -DFETCH=ON by FetchContent.
cmake_minimum_required(VERSION 3.22)
project(Host LANGUAGES C CXX)
enable_testing()

get_filename_component(convoy_folder ../../.. ABSOLUTE)
if(FETCH)
  include(FetchContent)
  FetchContent_Declare(Convoy SOURCE_DIR ${convoy_folder})
  FetchContent_MakeAvailable(Convoy)
else()
  add_subdirectory(${convoy_folder} convoy)
endif()

add_subdirectory(${convoy_folder}/examples examples)

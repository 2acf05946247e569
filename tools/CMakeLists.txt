convoy_dependency(stb)
convoy_dependency(CLI11)
convoy_dependency(nlohmann_json)
find_package(Threads REQUIRED)

convoy_sources(media_sources media/*.cpp)
convoy_library(media ${media_sources})
target_include_directories(convoy_media PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(convoy_media PUBLIC Convoy::net PRIVATE stb::stb)

convoy_sources(cli_sources cli/*.cpp)
convoy_program(convoy ${cli_sources})
target_link_libraries(convoy PRIVATE Convoy::media Convoy::net Convoy::backends CLI11::CLI11 nlohmann_json::nlohmann_json
                                     Threads::Threads)
# The parser is most of the time to compile, and none of the time to run.
set_source_files_properties(cli/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                         COMPILE_DEFINITIONS CONVOY_VERSION="${PROJECT_VERSION}")

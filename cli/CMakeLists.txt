convoy_dependency(CLI11)
convoy_dependency(nlohmann_json)
find_package(Threads REQUIRED)

convoy_sources(sources *.cpp)
convoy_program(convoy ${sources})
target_link_libraries(convoy PRIVATE Convoy::video Convoy::net Convoy::backends CLI11::CLI11 nlohmann_json::nlohmann_json
                                     Threads::Threads)
# The parser is most of the time to compile, and none of the time to run.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                     COMPILE_DEFINITIONS CONVOY_VERSION="${PROJECT_VERSION}")

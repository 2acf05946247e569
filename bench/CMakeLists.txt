convoy_dependency(CLI11)
convoy_dependency(nlohmann_json)

convoy_sources(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "/bench/runner/[^/]*$")
convoy_program(convoy-bench ${sources})
target_link_libraries(convoy-bench PRIVATE Convoy::cases Convoy::backends Convoy::net CLI11::CLI11 nlohmann_json::nlohmann_json)
# Only the library's code is timed.
target_compile_options(convoy-bench PRIVATE -O1)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_test(NAME bench.cpu COMMAND convoy-bench --backend cpu --ms 0 --all-kernels "table/f32/conv 16>16")
set_tests_properties(bench.cpu PROPERTIES LABELS cpu)

add_subdirectory(runner)

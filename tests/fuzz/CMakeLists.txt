# The fuzzer itself is a project of its own, in fuzzer/, which run.sh builds.
convoy_program(convoy-test-fuzz replay.cpp targets.cpp)
target_include_directories(convoy-test-fuzz PRIVATE .. ${PROJECT_SOURCE_DIR}/net/src)
target_link_libraries(convoy-test-fuzz PRIVATE Convoy::net Convoy::video)
target_compile_options(convoy-test-fuzz PRIVATE -O0)
convoy_add_test(fuzz fuzz)

convoy_dependency(nlohmann_json)
convoy_dependency(stb)

convoy_sources(sources *.cpp)
convoy_test_program(net ${sources})
target_include_directories(convoy-test-net PRIVATE ${PROJECT_SOURCE_DIR}/net/src)
target_link_libraries(convoy-test-net PRIVATE Convoy::net nlohmann_json::nlohmann_json stb::stb)
convoy_add_test(net net PER_BACKEND ARGS --test-suite-exclude=data)
convoy_add_test(net-data net PER_BACKEND ARGS --test-suite=data)

find_package(nlohmann_json 3 REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

convoy_sources(sources *.cpp)
convoy_test_program(net ${sources})
target_link_libraries(convoy-test-net PRIVATE Convoy::net nlohmann_json::nlohmann_json PkgConfig::stb
                                              OpenMP::OpenMP_CXX)
convoy_add_test(net net PER_BACKEND ARGS --test-suite-exclude=data)
convoy_add_test(net-data net PER_BACKEND ARGS --test-suite=data)

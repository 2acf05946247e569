convoy_dependency(Eigen3)

# The table of cases with its oracles, which bench/ shares. Contraction would change the seeded inputs.
convoy_sources(table_sources table/*.cpp)
convoy_library(cases ${table_sources})
target_include_directories(convoy_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(convoy_cases PUBLIC Convoy::ops PRIVATE Eigen3::Eigen)
target_compile_options(convoy_cases PRIVATE -O1 -ffp-contract=off)

convoy_sources(test_sources *_test.cpp harness/*.cpp)
convoy_test_program(ops ${test_sources})
target_link_libraries(convoy-test-ops PRIVATE Convoy::cases)
convoy_add_test(ops ops PER_BACKEND)

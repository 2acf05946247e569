find_package(OpenMP REQUIRED COMPONENTS CXX)

convoy_test_program(cpu separable_test.cpp simd_kernels_test.cpp)
target_link_libraries(convoy-test-cpu PRIVATE Convoy::cpu OpenMP::OpenMP_CXX)
convoy_add_test(simd_kernels cpu)

find_package(CUDAToolkit REQUIRED)

convoy_test_program(cuda host_program_test.cpp)
target_link_libraries(convoy-test-cuda PRIVATE CUDA::cudart_static)
add_test(NAME host-program.cuda COMMAND convoy-test-cuda)
set_tests_properties(host-program.cuda PROPERTIES ENVIRONMENT CONVOY_BACKEND=cuda SKIP_RETURN_CODE 77 LABELS cuda)

convoy_test_program(cuda-speed speed_test.cpp)
target_link_libraries(convoy-test-cuda-speed PRIVATE Convoy::cuda CUDA::cudart_static)
convoy_add_test(cuda-speed cuda-speed)

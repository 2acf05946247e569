find_package(OpenMP REQUIRED COMPONENTS CXX)

convoy_test_program(cpu attention_test.cpp governor_test.cpp onednn_test.cpp separable_test.cpp simd_kernels_test.cpp
                    thread_count_test.cpp thread_pool_test.cpp)
target_link_libraries(convoy-test-cpu PRIVATE Convoy::cpu OpenMP::OpenMP_CXX)
convoy_add_test(simd_kernels cpu)
if(CONVOY_ONEDNN AND CONVOY_ONEDNN_INCLUDE_DIR AND CONVOY_ONEDNN_LIBRARY)
  set_source_files_properties(onednn_test.cpp PROPERTIES COMPILE_DEFINITIONS CONVOY_WITH_ONEDNN)
endif()

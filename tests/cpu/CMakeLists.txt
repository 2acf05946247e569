find_package(OpenMP REQUIRED COMPONENTS CXX)

convoy_sources(test_sources *_test.cpp)
convoy_test_program(cpu ${test_sources})
target_link_libraries(convoy-test-cpu PRIVATE Convoy::cpu OpenMP::OpenMP_CXX)
convoy_add_test(cpu_backend cpu)
if(CONVOY_ONEDNN AND CONVOY_ONEDNN_INCLUDE_DIR AND CONVOY_ONEDNN_LIBRARY)
  set_source_files_properties(onednn_test.cpp PROPERTIES COMPILE_DEFINITIONS CONVOY_WITH_ONEDNN)
endif()

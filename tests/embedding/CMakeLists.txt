find_package(OpenMP REQUIRED COMPONENTS CXX)
convoy_dependency(protozero)

convoy_test_program(embedding c_models_test.cpp c_ops_test.cpp c_results_test.cpp guest_test.cpp threads_test.cpp)
target_link_libraries(convoy-test-embedding PRIVATE Convoy::c Convoy::net OpenMP::OpenMP_CXX protozero::protozero)
convoy_add_test(embedding embedding PER_BACKEND)
if(CONVOY_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(convoy-test-embedding PRIVATE c_cuda_test.cpp)
  target_link_libraries(convoy-test-embedding PRIVATE CUDA::cudart_static)
  add_test(NAME old-driver COMMAND convoy-test-embedding --test-suite=old-driver --no-skip)
  set_tests_properties(old-driver PROPERTIES LABELS cpu ENVIRONMENT "CONVOY_BACKEND=auto;LD_LIBRARY_PATH=${old_driver}")
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)
if(CONVOY_INSTALL AND Python3_FOUND)
  add_test(NAME exports COMMAND Python3::Interpreter -B tools/checks/exports.py $<TARGET_FILE_DIR:convoy_shared>)
  add_test(NAME package COMMAND Python3::Interpreter -B tests/embedding/package_test.py)
  set_tests_properties(exports package PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} LABELS cpu
                       ENVIRONMENT "CONVOY_BUILD=${PROJECT_BINARY_DIR};CXX=${CMAKE_CXX_COMPILER}")
endif()

# For clang-tidy, which needs their flags. The test `package` builds them, against the installed library.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples EXCLUDE_FROM_ALL)

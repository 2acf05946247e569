convoy_dependency(protozero)

convoy_test_program(onnx reader_test.cpp refusals_test.cpp sparse_layers_test.cpp)
target_link_libraries(convoy-test-onnx PRIVATE Convoy::net protozero::protozero)
convoy_add_test(onnx onnx PER_BACKEND)

convoy_program(convoy-run-onnx run_model.cpp)
target_link_libraries(convoy-run-onnx PRIVATE Convoy::net Convoy::backends)

# Runs <name>_test.py on each of the backends given.
function(convoy_add_onnx_test name)
  foreach(backend IN LISTS ARGN)
    set(environment CONVOY_BACKEND=${backend} CONVOY_RUN_ONNX=$<TARGET_FILE:convoy-run-onnx>)
    if(CONVOY_TOOLS)
      list(APPEND environment CONVOY_PROGRAM=${PROJECT_BINARY_DIR}/bin/convoy)
    endif()
    add_test(NAME onnx.${name}.${backend} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh tests/onnx/${name}_test.py
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(onnx.${name}.${backend} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${backend}
                                                            ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# These start a process for each small model, which is slow on a GPU.
convoy_add_onnx_test(node cpu)
convoy_add_onnx_test(specification cpu)
convoy_add_onnx_test(chains cpu)
convoy_add_onnx_test(patterns cpu)
convoy_add_onnx_test(norms cpu)
convoy_add_onnx_test(real_models cpu)
if(CONVOY_CUDA)
  convoy_add_onnx_test(real_models cuda)
endif()
if(CONVOY_TOOLS)
  convoy_add_onnx_test(command cpu)
  convoy_add_onnx_test(heads cpu)
  convoy_add_onnx_test(grid_heads cpu)
  convoy_add_onnx_test(pictures cpu)
endif()

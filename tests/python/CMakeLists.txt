find_package(Python REQUIRED COMPONENTS Interpreter)

set(backends cpu)
if(CONVOY_CUDA)
  list(APPEND backends cuda)
endif()
foreach(backend IN LISTS backends)
  if(backend STREQUAL "cpu")
    set(selection "not cuda")
  else()
    set(selection ${backend})
  endif()
  add_test(NAME python.${backend}
           COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rsf -p no:cacheprovider model_test.py docs_test.py
                   evaluation_test.py results_test.py threads_test.py -k ${selection}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${backend} PROPERTIES LABELS ${backend} SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped"
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CONVOY_OLD_DRIVER=${old_driver}")
endforeach()

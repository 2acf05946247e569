convoy_dependency(doctest)

add_library(convoy_test_support STATIC support/test_main.cpp)
target_include_directories(convoy_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(convoy_test_support PUBLIC Convoy::backends doctest::doctest)
target_compile_definitions(convoy_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
convoy_warnings(convoy_test_support)

# The program convoy-test-<name>. Tests compile quicker than they run, so they are barely optimised.
function(convoy_test_program name)
  convoy_program(convoy-test-${name} ${ARGN})
  target_link_libraries(convoy-test-${name} PRIVATE convoy_test_support)
  target_compile_options(convoy-test-${name} PRIVATE -O1)
endfunction()

# convoy_add_test(<test> <program> [PER_BACKEND] [ARGS ...]) runs a test program, once or on each backend of this build.
function(convoy_add_test test program)
  cmake_parse_arguments(PARSE_ARGV 2 arg PER_BACKEND "" ARGS)
  set(backends cpu)
  if(arg_PER_BACKEND AND CONVOY_CUDA)
    list(APPEND backends cuda)
  endif()
  foreach(backend IN LISTS backends)
    add_test(NAME ${test}.${backend} COMMAND convoy-test-${program} ${arg_ARGS} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${test}.${backend} PROPERTIES ENVIRONMENT CONVOY_BACKEND=${backend} SKIP_RETURN_CODE 77
                                                       LABELS ${backend})
  endforeach()
endfunction()

add_subdirectory(core)
add_subdirectory(ops)
add_subdirectory(cpu)
add_subdirectory(net)
add_subdirectory(onnx)
if(CONVOY_TOOLS)
  add_subdirectory(tools)
endif()

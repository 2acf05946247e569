convoy_test_program(video video_formats_test.cpp)
target_link_libraries(convoy-test-video PRIVATE Convoy::video)
convoy_add_test(tools.formats video)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(WARNING "Without Python 3.10, the tests of the convoy command are left out")
  return()
endif()

# Runs <name>_test.py against the built command, on each of the backends given.
function(convoy_add_command_test name)
  foreach(backend IN LISTS ARGN)
    add_test(NAME tools.${name}.${backend} COMMAND Python3::Interpreter -B tests/tools/${name}_test.py
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(tools.${name}.${backend} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${backend}
                         ENVIRONMENT "CONVOY_BACKEND=${backend};CONVOY_PROGRAM=$<TARGET_FILE:convoy>;CONVOY_OLD_DRIVER=${old_driver}")
  endforeach()
endfunction()

set(backends cpu)
if(CONVOY_CUDA)
  list(APPEND backends cuda)
endif()
convoy_add_command_test(commands ${backends})
convoy_add_command_test(streams ${backends})
convoy_add_command_test(tuning ${backends})
convoy_add_command_test(real_models ${backends})
convoy_add_command_test(failures cpu)
convoy_add_command_test(addresses cpu)
convoy_add_command_test(ffmpeg cpu)
convoy_add_command_test(fps cpu)
convoy_add_command_test(scale cpu)
convoy_add_command_test(threads cpu)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()

# The manual's C++ snippets are compiled, and never run.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT snippets.cpp DEPENDS cpp_snippets.py ${pages}
                   COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/cpp_snippets.py snippets.cpp ${pages})
add_library(convoy_snippets OBJECT ${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp)
target_link_libraries(convoy_snippets PRIVATE Convoy::net Convoy::backends)
target_compile_options(convoy_snippets PRIVATE -O0)
set_target_properties(convoy_snippets PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_test(NAME docs COMMAND Python3::Interpreter -B tests/docs/links_test.py WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(docs PROPERTIES LABELS cpu)

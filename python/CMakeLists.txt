find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

# The exchange table needs DLPack 1.3, newer than Debian's and Ubuntu's. On PyPI, apache-tvm-ffi has its header.
set(print_folder "import importlib.util; print(importlib.util.find_spec('tvm_ffi').submodule_search_locations[0])")
execute_process(COMMAND ${Python_EXECUTABLE} -c "${print_folder}"
                OUTPUT_VARIABLE source OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT source)
  convoy_fetch(dlpack_for_python https://github.com/dmlc/dlpack.git v1.3)
endif()

convoy_sources(sources native/*.cpp)
nanobind_add_module(convoy_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(convoy_python PRIVATE Convoy::net Convoy::backends)
target_include_directories(convoy_python SYSTEM PRIVATE ${source}/include)
target_compile_definitions(convoy_python PRIVATE CONVOY_VERSION="${PROJECT_VERSION}")
# The CUDA runtime inside must never stand in for that of another library in the process.
target_link_options(convoy_python PRIVATE LINKER:--exclude-libs,ALL)
convoy_warnings(convoy_python)

set(package ${CMAKE_CURRENT_BINARY_DIR}/convoy)
set_target_properties(convoy_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} CXX_EXTENSIONS OFF)

if(SKBUILD)
  install(TARGETS convoy_python LIBRARY DESTINATION convoy COMPONENT python)
  install(TARGETS convoy RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # Links to the sources complete the package, so that this folder of the build serves as PYTHONPATH.
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/convoy convoy/*.py* convoy/py.typed convoy/torch)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/convoy/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()

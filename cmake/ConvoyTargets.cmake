# The files that match, in this folder and those below it.
function(convoy_sources variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

function(convoy_warnings target)
  # Designated initialisers leave members at their defaults on purpose.
  set(flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  if(CONVOY_WERROR)
    list(APPEND flags -Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# The library Convoy::<name>, whose public headers are in include/.
function(convoy_library name)
  add_library(convoy_${name} STATIC ${ARGN})
  add_library(Convoy::${name} ALIAS convoy_${name})
  target_compile_features(convoy_${name} PUBLIC cxx_std_20)
  set_target_properties(convoy_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(convoy_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  convoy_warnings(convoy_${name})
endfunction()

# A program in the build's bin/.
function(convoy_program target)
  add_executable(${target} ${ARGN})
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin CXX_EXTENSIONS OFF)
  convoy_warnings(${target})
endfunction()

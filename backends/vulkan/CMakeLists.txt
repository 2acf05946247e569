find_path(CONVOY_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
find_program(CONVOY_GLSLANG NAMES glslang glslangValidator HINTS $ENV{VULKAN_SDK}/bin)
set(shader_folder ${CMAKE_CURRENT_SOURCE_DIR}/shaders)
set(glslang ${CONVOY_GLSLANG} --quiet --target-env vulkan1.2 -I${shader_folder})

# can_build(<variable> <macro> <shader> [option...]): whether the headers define the macro and the shader compiles.
function(can_build variable macro shader)
  set(${variable} OFF PARENT_SCOPE)
  if(CONVOY_VULKAN_INCLUDE_DIR AND CONVOY_GLSLANG)
    file(STRINGS ${CONVOY_VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h known REGEX "^#define ${macro} 1")
    if(known)
      execute_process(COMMAND ${glslang} ${ARGN} ${shader_folder}/${shader} -o ${CMAKE_CURRENT_BINARY_DIR}/trial.spv
                      RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
      if(NOT refused)
        set(${variable} ON PARENT_SCOPE)
      endif()
    endif()
  endif()
endfunction()

can_build(usable VK_VERSION_1_3 conv/pack_weights.comp)
if(NOT usable OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(STATUS "Leaving out the Vulkan backend: it needs the headers of Vulkan 1.3, a recent glslang and 64 bits")
  return()
endif()

# The standard cooperative matrices where the tools know them, and NVIDIA's otherwise.
can_build(has_standard_matrices VK_KHR_cooperative_matrix conv/tiles.comp -DMATRICES=KHR)
set(matrices NV)
if(has_standard_matrices)
  set(matrices KHR)
endif()

convoy_sources(shaders shaders/*.comp)
convoy_sources(shader_headers shaders/*.glsl)

# embed_shader(<name> <source> [option...]) compiles a shader to an array in a header, which shader_code() finds.
macro(embed_shader name source)
  add_custom_command(OUTPUT ${name}.spv.h DEPENDS ${source} ${shader_headers} COMMENT "Compiling the shader ${name}"
                     COMMAND ${glslang} ${ARGN} --vn ${name}_code ${source} -o ${name}.spv.h VERBATIM)
  list(APPEND embedded ${CMAKE_CURRENT_BINARY_DIR}/${name}.spv.h)
  string(APPEND shader_includes "#include \"${name}.spv.h\"\n")
  string(APPEND shader_cases "    if (name == \"${name}\") { return ${name}_code; }\n")
endmacro()

list(FILTER shaders EXCLUDE REGEX matrix_attention)
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM stem)
  embed_shader(${stem} ${shader})
endforeach()
embed_shader(exact_preprocess ${shader_folder}/pictures/preprocess.comp -DEXACT)
embed_shader(sample_preprocess ${shader_folder}/pictures/preprocess.comp -DBYTES)
embed_shader(exact_sample_preprocess ${shader_folder}/pictures/preprocess.comp -DBYTES -DEXACT)
embed_shader(picture_patch ${shader_folder}/conv/patch.comp -DPICTURE)
embed_shader(matrix_patch ${shader_folder}/conv/patch.comp -DMATRICES=${matrices})
embed_shader(matrix_picture_patch ${shader_folder}/conv/patch.comp -DMATRICES=${matrices} -DPICTURE)
embed_shader(matrix_attention ${shader_folder}/attention/matrix_attention.comp -DMATRICES=${matrices})
embed_shader(matrix_tiles ${shader_folder}/conv/tiles.comp -DMATRICES=${matrices})
configure_file(runtime/shader_code.cpp.in shader_code.cpp @ONLY)

convoy_sources(sources *.cpp)
convoy_library(vulkan ${sources} ${CMAKE_CURRENT_BINARY_DIR}/shader_code.cpp ${embedded})
target_include_directories(convoy_vulkan SYSTEM PUBLIC ${CONVOY_VULKAN_INCLUDE_DIR})
target_compile_definitions(convoy_vulkan PUBLIC VK_NO_PROTOTYPES PRIVATE CONVOY_${matrices}_MATRICES)
# The host only fills command buffers, so quick compiling matters more than its speed.
target_compile_options(convoy_vulkan PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(convoy_vulkan PUBLIC Convoy::reference PRIVATE ${CMAKE_DL_LIBS})

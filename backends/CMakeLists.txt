# Exact mode fuses a multiply with an add only where the code says so.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off> $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)

convoy_sources(reference_sources reference/*.cpp)
convoy_library(reference ${reference_sources})
target_include_directories(convoy_reference PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(convoy_reference PUBLIC Convoy::ops)

add_subdirectory(cpu)

convoy_library(backends backends.cpp threads.cpp)
target_link_libraries(convoy_backends PUBLIC Convoy::ops PRIVATE Convoy::cpu)

if(CONVOY_CUDA)
  add_subdirectory(cuda)
  target_link_libraries(convoy_backends PRIVATE Convoy::cuda)
  target_compile_definitions(convoy_backends PRIVATE CONVOY_WITH_CUDA)
endif()

if(CONVOY_VULKAN)
  add_subdirectory(vulkan)
endif()
if(TARGET convoy_vulkan)
  target_link_libraries(convoy_backends PRIVATE Convoy::vulkan)
  target_compile_definitions(convoy_backends PRIVATE CONVOY_WITH_VULKAN)
endif()

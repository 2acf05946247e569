convoy_test_program(vulkan device_test.cpp hazards_test.cpp limits_test.cpp loading_test.cpp support_test.cpp)
target_link_libraries(convoy-test-vulkan PRIVATE Convoy::cases Convoy::net Convoy::vulkan)

# vulkan_test(<test> <program> [SLOW] [ARGS ...] [ENVIRONMENT ...]) runs under the validation layers, which must stay
# silent. A slow test runs only with `ctest -C Slow`.
function(vulkan_test test program)
  cmake_parse_arguments(PARSE_ARGV 2 arg SLOW "" "ARGS;ENVIRONMENT")
  set(environment CONVOY_BACKEND=vulkan VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation ${arg_ENVIRONMENT}
                  VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
  if(arg_SLOW)
    set(only CONFIGURATIONS Slow)
  endif()
  add_test(NAME ${test}.vulkan COMMAND convoy-test-${program} ${arg_ARGS} ${only}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${test}.vulkan PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 LABELS vulkan
                       FAIL_REGULAR_EXPRESSION "Validation (Error|Warning);test cases: +0 ")
endfunction()

# These two kernels compile a shader for nearly every variant of a case, so they run fewer.
set(tiled CONVOY_TEST_KERNELS=patch,octets)
set(untiled CONVOY_TEST_KERNELS=-patch,-octets)

# The shared programs' other tests need exact mode, float64 or gradients.
vulkan_test(core core)
vulkan_test(device vulkan)
vulkan_test(lost-device vulkan ARGS --test-suite=lost --no-skip)
vulkan_test(loading vulkan ARGS --test-suite=loading --no-skip)
vulkan_test(ops ops ARGS "--test-case=every kernel agrees*" ENVIRONMENT CONVOY_TEST_DEPTH=2 ${untiled})
vulkan_test(tiled-ops ops ARGS "--test-case=every kernel agrees*" ENVIRONMENT CONVOY_TEST_DEPTH=2 ${tiled}
            "CONVOY_TEST_CASES=swish,x65,x64 k1,x129,x33,g272,16+8>")
vulkan_test(net net ARGS "--test-case=Darknet's cases match*,Darknet's cases stay*,Each image of a batch*,Pictures take*")
vulkan_test(changes net ARGS "--source-file=*mark_changes_test.cpp,*sweep_test.cpp")
vulkan_test(net-data net ARGS --test-suite=data "--test-case=Yolo-Fastest finds*")
vulkan_test(slow-ops ops SLOW ARGS "--test-case=every kernel agrees*" ENVIRONMENT ${untiled})
vulkan_test(slow-tiled-ops ops SLOW ARGS "--test-case=every kernel agrees*" ENVIRONMENT CONVOY_TEST_DEPTH=1 ${tiled})

vulkan_test(layers-see-hazards vulkan ARGS --test-suite=hazard --no-skip)
set_tests_properties(layers-see-hazards.vulkan PROPERTIES FAIL_REGULAR_EXPRESSION "" PASS_REGULAR_EXPRESSION SYNC-HAZARD)

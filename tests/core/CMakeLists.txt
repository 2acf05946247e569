convoy_test_program(core branches_test.cpp device_test.cpp tensor_test.cpp)
target_link_libraries(convoy-test-core PRIVATE Convoy::reference)
convoy_add_test(core core PER_BACKEND)

convoy_program(convoy-test-core-alone core_alone.cpp)
target_link_libraries(convoy-test-core-alone PRIVATE Convoy::core)
convoy_add_test(core-alone core-alone)

# A program of its own, since it replaces operator new.
convoy_test_program(allocation allocation_test.cpp failing_new.cpp)
target_link_libraries(convoy-test-allocation PRIVATE Convoy::net)
convoy_add_test(allocation allocation ARGS --test-suite-exclude=data)
convoy_add_test(allocation-data allocation ARGS --test-suite=data)

convoy_program(convoy-bench-back-off back_off.cpp)
target_link_libraries(convoy-bench-back-off PRIVATE Convoy::net Convoy::backends CLI11::CLI11)
target_compile_options(convoy-bench-back-off PRIVATE -O0)

if(TARGET convoy_video)
  convoy_program(convoy-bench-drift drift.cpp)
  target_link_libraries(convoy-bench-drift PRIVATE Convoy::video Convoy::net Convoy::backends)
endif()

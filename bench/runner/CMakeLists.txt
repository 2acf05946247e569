convoy_program(convoy-bench-back-off back_off.cpp)
target_link_libraries(convoy-bench-back-off PRIVATE Convoy::net Convoy::backends CLI11::CLI11)
target_compile_options(convoy-bench-back-off PRIVATE -O0)

if(TARGET convoy_media)
  convoy_program(convoy-bench-drift drift.cpp)
  target_link_libraries(convoy-bench-drift PRIVATE Convoy::media Convoy::net Convoy::backends)
endif()

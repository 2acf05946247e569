find_package(OpenMP REQUIRED COMPONENTS CXX)
convoy_dependency(hwy)

convoy_sources(sources *.cpp)
convoy_library(cpu ${sources})
target_link_libraries(convoy_cpu PUBLIC Convoy::backend_common PRIVATE OpenMP::OpenMP_CXX hwy::hwy)

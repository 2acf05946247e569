convoy_sources(sources src/*.cpp)
convoy_library(ops ${sources})
target_link_libraries(convoy_ops PUBLIC Convoy::core)

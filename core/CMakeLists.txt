convoy_sources(sources src/*.cpp)
convoy_library(core ${sources})

convoy_dependency(stb)

convoy_sources(sources *.cpp)
convoy_library(video ${sources})
target_include_directories(convoy_video PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(convoy_video PUBLIC Convoy::net PRIVATE stb::stb)

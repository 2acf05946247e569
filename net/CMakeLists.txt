convoy_dependency(nlohmann_json)
convoy_dependency(protozero)

convoy_sources(sources src/*.cpp)
convoy_library(net ${sources})
target_include_directories(convoy_net PRIVATE src)
target_link_libraries(convoy_net PUBLIC Convoy::ops PRIVATE nlohmann_json::nlohmann_json protozero::protozero)
# Folded weights, and so exact results, must not depend on whether the host has fused multiply-add.
target_compile_options(convoy_net PRIVATE -ffp-contract=off)

convoy_dependency(dlpack)

convoy_sources(sources src/*.cpp)
convoy_library(c ${sources})
target_link_libraries(convoy_c PUBLIC dlpack::dlpack PRIVATE Convoy::net Convoy::backends)
target_compile_definitions(convoy_c PRIVATE CONVOY_VERSION="${PROJECT_VERSION}")

# The installed package carries a copy, for programs that have no DLPack of their own.
get_target_property(dlpack_folders dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
find_file(dlpack_header dlpack/dlpack.h HINTS ${dlpack_folders} NO_CACHE)

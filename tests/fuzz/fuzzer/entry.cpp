// What libFuzzer calls. CONVOY_FUZZ_PARSER names the parser.

#include "fuzz/fuzzer/onnx_mutator.hpp"
#include "fuzz/targets.hpp"

#include <cstdint>
#include <cstdlib>

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

namespace {

const convoy::fuzz::Target& target() {
    const char* name = std::getenv("CONVOY_FUZZ_PARSER");
    return convoy::fuzz::target_named(name != nullptr ? name : "");
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    target().check({data, size});
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room, unsigned seed) {
    // Changes to raw bytes seldom get past protobuf's lengths, but they are what tests those.
    if (target().name == "onnx" && seed % 8 != 0) {
        const std::string changed = convoy::fuzz::mutated_onnx({data, size}, seed);
        if (!changed.empty() && changed.size() <= room) {
            return changed.copy(data, room);
        }
    }
    return LLVMFuzzerMutate(data, size, room);
}

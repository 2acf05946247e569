// The attention of real networks.

#include "bench.hpp"
#include "ops/table/attention_case.hpp"

#include <convoy/core/error.hpp>

namespace convoy::bench {

void attention(const Bench& bench) {
    const std::vector<std::pair<const char*, cases::AttentionLayer>> layers = {
        {"yolo11n", {{1, 1}, 2, 300, 300, 32, 64}},
        {"yolo11n-b16", {{16, 1}, 2, 300, 300, 32, 64}},
        {"yolo11n-b64", {{64, 1}, 2, 300, 300, 32, 64}},
        {"swin-t", {{1, 64}, 3, 49, 49, 32, 32, {{3, 49, 49}, {64, 1, 49, 49}}}},
        {"segformer-b0", {{1, 1}, 1, 16384, 256, 32, 32}},
        {"dinov2-s-224", {{1, 1}, 6, 257, 257, 64, 64}},
        {"dinov2-s-518", {{1, 1}, 6, 1370, 1370, 64, 64}},
        {"wide-heads", {{1, 1}, 8, 2048, 2048, 128, 128}},
    };
    for (const Precision precision : bench.settings().precisions) {
        for (const auto& [name, layer] : layers) {
            bench.run_cases(text("attention/", name_of(precision), '/', name), {attention_case(layer)},
                            bench.variant(precision));
        }
    }
}

} // namespace convoy::bench

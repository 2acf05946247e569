// gpu_peers.py and cpu_involution.py time PyTorch on the same shapes.

#include "bench.hpp"
#include "ops/table/involution_case.hpp"

#include <convoy/core/error.hpp>

#include <array>

namespace convoy::bench {
namespace {

struct RedNetLayer {
    std::int64_t channels, size, stride;
    int count;
};

/// The 33 involutions of RedNet-101 at a 224x224 input. All are 7x7, with 16 channels a group.
constexpr std::array<RedNetLayer, 7> rednet101 = {{{64, 56, 1, 3},
                                                   {128, 56, 2, 1},
                                                   {128, 28, 1, 3},
                                                   {256, 28, 2, 1},
                                                   {256, 14, 1, 22},
                                                   {512, 14, 2, 1},
                                                   {512, 7, 1, 2}}};

} // namespace

void rednet(const Bench& bench) {
    const std::int64_t batch = bench.device().name() == "cpu" ? 8 : 256;
    std::vector<Case> forward;
    std::vector<Case> backward;
    std::vector<Case> fused;
    std::vector<int> counts;
    for (const auto& [channels, size, stride, count] : rednet101) {
        const cases::InvolutionLayer layer{{batch, channels, size, size}, channels / 16, 7, stride};
        cases::InvolutionLayer generated = layer;
        generated.bias = true;
        forward.push_back(involution_case(layer));
        backward.push_back(involution_backward_case(layer));
        fused.push_back(fused_involution_case(generated, channels / 4));
        counts.push_back(count);
    }
    for (const Precision precision : bench.settings().precisions) {
        for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
            for (const auto& [pass, layers] :
                 {std::pair{"forward", &forward}, {"backward", &backward}, {"fused", &fused}}) {
                bench.run_cases(text("rednet/", name_of(precision), '/', pass, '/', name_of(layout)), *layers,
                                bench.variant(precision, layout), counts);
            }
        }
    }
}

} // namespace convoy::bench

// Dense convolutions from real networks. gpu_peers.py times cuDNN on the same shapes.

#include "bench.hpp"
#include "ops/table/conv_case.hpp"

#include <convoy/core/error.hpp>

#include <array>

namespace convoy::bench {
namespace {

using cases::ConvLayer;

/// Layers 1, 2, 4, 8 and 16 of a harmonic dense block have these widths. A short block ends at layer 8.
struct HardBlock {
    std::int64_t size, input;
    std::array<std::int64_t, 5> widths;
    std::int64_t transition;
};

/// The 37 convolutions of HarDNet-85 that read several tensors, at a 512x512 input.
std::vector<Case> hardnet_layers(std::int64_t batch) {
    const std::array<HardBlock, 5> blocks = {{{128, 96, {24, 40, 70, 118, 0}, 192},
                                              {64, 192, {24, 40, 70, 118, 200}, 256},
                                              {64, 256, {28, 48, 80, 138, 234}, 320},
                                              {32, 320, {36, 62, 104, 176, 300}, 480},
                                              {32, 480, {48, 82, 138, 236, 400}, 720}}};
    std::vector<Case> layers;
    for (const HardBlock& block : blocks) {
        const auto add = [&](const Shape& channels, std::int64_t filters, std::int64_t kernel = 3) {
            layers.push_back(conv_case(
                ConvLayer{channels, filters, block.size, kernel, batch, 1, {}, 1, 1, true, ActivationKind::relu}));
        };
        const auto [w1, w2, w4, w8, w16] = block.widths;
        add({w1, block.input}, w2);
        add({w1, w2, block.input}, w4);
        add({w1, w4}, w2);
        add({w1, w2, w4, block.input}, w8);
        if (w16 > 0) {
            add({w1, w8}, w2);
            add({w1, w2, w8}, w4);
            add({w1, w2, w4, w8, block.input}, w16);
        }
        Shape kept(w16 > 0 ? 8 : 4, w1);
        kept.push_back(w16 > 0 ? w16 : w8);
        add(kept, block.transition, 1);
    }
    return layers;
}

} // namespace

void hardnet(const Bench& bench) {
    using enum Precision;
    for (const auto& [precision, batch] : {std::pair{f16, 1}, {f16, 16}, {bf16, 1}, {tf32, 1}, {f32, 1}}) {
        for (const Layout layout : {Layout::padded, Layout::nhwc, Layout::nchw}) {
            bench.run_cases(text("hardnet/", name_of(precision), "/b", batch, '/', name_of(layout)),
                            hardnet_layers(batch), bench.variant(precision, layout));
        }
    }
}

void typical_layers(const Bench& bench) {
    constexpr Activation leaky = {ActivationKind::leaky_relu, 0.1F};
    constexpr Activation mish = ActivationKind::mish;
    constexpr Activation relu = ActivationKind::relu;
    const std::vector<std::pair<const char*, ConvLayer>> layers = {
        {"yolov4-stem", {{3}, 32, 608, 3, 1, 1, {}, 1, 1, true, mish}},
        {"yolov4-down", {{64}, 128, 304, 3, 1, 2, {}, 1, 1, true, mish}},
        {"yolov4-1x1", {{256}, 128, 76, 1, 1, 1, {}, 1, 1, true, leaky}},
        {"yolov4-3x3", {{128}, 256, 76, 3, 1, 1, {}, 1, 1, true, leaky}},
        {"yolov4-deep", {{512}, 1024, 19, 3, 1, 1, {}, 1, 1, true, leaky}},
        {"yolov4-3x3-b16", {{256}, 512, 38, 3, 16, 1, {}, 1, 1, true, leaky}},
        {"dncnn", {{64}, 64, {576, 768}, 3, 1, 1, {}, 1, 1, true, relu}},
        {"fastest-expand", {{16}, 96, {144, 192}, 1, 1, 1, {}, 1, 1, true, leaky}},
        {"fastest-project", {{272}, 48, {36, 48}, 1}},
        {"fastest-dw3", {{96}, 96, {144, 192}, 3, 1, 1, {}, 1, 96, true, leaky}},
        {"fastest-dw3-s2", {{48}, 48, {288, 384}, 3, 1, 2, {}, 1, 48, true, leaky}},
        {"fastest-dw5", {{96}, 96, {36, 48}, 5, 1, 1, {}, 1, 96, true, leaky}},
    };
    for (const Precision precision : bench.settings().precisions) {
        for (const auto& [name, layer] : layers) {
            bench.run_cases(text("layer/", name_of(precision), '/', name), {conv_case(layer)},
                            bench.variant(precision));
        }
    }
}

} // namespace convoy::bench

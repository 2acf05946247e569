// The deformable ops and the convolutions' gradients. gpu_peers.py and cpu_deform.py time their peers.

#include "bench.hpp"
#include "ops/table/deform_case.hpp"

#include <convoy/core/error.hpp>

namespace convoy::bench {
namespace {

using cases::ConvLayer;
using cases::DeformLayer;
using cases::Offsets;

/// A row in each layout. In training the weights change, so each run reads them anew.
void run_layouts(const Bench& bench, const char* workload, Precision precision, const std::string& name,
                 const std::vector<Case>& layers, bool training) {
    for (const Layout layout : {Layout::nhwc, Layout::nchw}) {
        Variant variant = bench.variant(precision, layout);
        variant.parameters = training ? cases::Parameters::operands : cases::Parameters::constants;
        bench.run_cases(text(workload, '/', name_of(precision), '/', name, '/', name_of(layout)), layers, variant);
    }
}

/// A 3x3 kernel with one offset group, a mask and no bias.
void run_deform(const Bench& bench, Precision precision, const std::string& pass, const Shape& batch_channels_size) {
    const std::int64_t channels = batch_channels_size[1];
    const DeformLayer layer{.conv = {.channels = {channels},
                                     .filters = channels,
                                     .size = batch_channels_size[2],
                                     .batch = batch_channels_size[0],
                                     .bias = false},
                            .offsets = Offsets::normal};
    const bool training = pass == "both";
    std::vector layers{deform_case(layer)};
    if (training) {
        layers.push_back(deform_backward_case(layer));
    }
    run_layouts(bench, "deform", precision, pass + '/' + cases::shape_name(batch_channels_size), layers, training);
}

/// Layers of real networks as PyTorch passes them: in NCHW, with a mask and a bias, and weights that are operands.
void run_networks(const Bench& bench, Precision precision) {
    const auto layer = [](const ConvLayer& conv, std::int64_t offset_groups, std::int64_t deviation) {
        return DeformLayer{conv, offset_groups, true, false, Offsets::normal, deviation};
    };
    const std::vector<std::pair<const char*, DeformLayer>> layers = {
        {"wide", layer({{128}, 128, 128, 3, 16}, 1, 2)},
        {"basicvsr", layer({{128}, 64, {180, 320}}, 16, 8)},
        {"edvr", layer({{64}, 64, 64, 3, 20}, 8, 4)},
        {"centernet", layer({{512}, 256, 16, 3, 16}, 1, 2)},
        {"resnet", layer({{256}, 256, {100, 168}, 3, 2, 2}, 1, 3)},
        {"resnext", layer({{512}, 512, {50, 84}, 3, 2, 1, {}, 1, 32}, 1, 3)},
        {"dla", layer({{64}, 64, 128, 3, 8}, 1, 2)},
        {"fpn", layer({{256}, 256, {50, 84}, 3, 4}, 4, 3)},
        {"stage5", layer({{512}, 512, {25, 42}, 3, 2}, 1, 2)},
        {"odd", layer({{72}, 51, {90, 125}, 3, 2}, 6, 5)},
    };
    Variant variant = bench.variant(precision, Layout::nchw);
    variant.parameters = cases::Parameters::operands;
    for (const auto& [name, each] : layers) {
        const std::string row = text("deform/", name_of(precision), "/nets/", name);
        bench.run_cases(row + "/forward", {deform_case(each)}, variant);
        bench.run_cases(row + "/backward", {deform_backward_case(each)}, variant);
    }
}

} // namespace

void deformable_convolution(const Bench& bench) {
    for (const Precision precision : bench.settings().precisions) {
        for (const Shape& shape : {Shape{16, 128, 128}, Shape{1, 64, 128}, Shape{8, 256, 64}}) {
            run_deform(bench, precision, "forward", shape);
        }
        run_deform(bench, precision, "both", {1, 64, 128});
        run_networks(bench, precision);
    }
    run_deform(bench, Precision::f16, "both", {16, 128, 128});
    run_deform(bench, Precision::bf16, "both", {16, 128, 128});
    // The time for each image should not depend on the batch.
    for (const Shape& shape : {Shape{32, 128, 64}, Shape{37, 128, 64}, Shape{160, 128, 128}}) {
        run_deform(bench, Precision::f16, "batch", shape);
    }
}

void deformable_aggregation(const Bench& bench) {
    for (const Precision precision : bench.settings().precisions) {
        for (const auto& [size, channels] : {std::pair{56, 128}, {28, 256}, {14, 512}}) {
            const cases::AggregateLayer layer{
                .groups = channels / 32, .width = 32, .size = size, .batch = 64, .offsets = Offsets::normal};
            const std::string shape = cases::shape_name({layer.batch, channels, size});
            if (precision != Precision::tf32) {
                run_layouts(bench, "aggregate", precision, "forward/" + shape, {aggregate_case(layer)}, false);
                run_layouts(bench, "aggregate", precision, "backward/" + shape, {aggregate_backward_case(layer)}, true);
            }
        }
    }
}

void convolution_gradients(const Bench& bench) {
    const std::vector<std::pair<const char*, ConvLayer>> layers = {
        {"3x3", {{64}, 64, 56, 3, 8}},
        {"3x3-s2", {{128}, 256, 56, 3, 8, 2}},
        {"1x1", {{256}, 128, 56, 1, 8}},
        {"dw3", {{96}, 96, 56, 3, 8, 1, {}, 1, 96}},
        {"hardnet", {{24, 40, 70, 192}, 118, 64, 3, 4}},
        {"awkward", {{15, 5, 34, 42, 7, 9, 88, 233}, 123, 87}},
    };
    for (const Precision precision : bench.settings().precisions) {
        for (const auto& [name, layer] : layers) {
            run_layouts(bench, "conv-backward", precision, name, {conv_backward_case(layer)}, true);
        }
    }
}

} // namespace convoy::bench

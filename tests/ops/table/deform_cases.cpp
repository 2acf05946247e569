#include "ops/table/deform_case.hpp"

#include <algorithm>
#include <iterator>

namespace convoy::cases {
namespace {

constexpr Activation relu = ActivationKind::relu;
constexpr Activation leaky = {ActivationKind::leaky_relu, 0.5F};
constexpr Activation none = {};

/// Kernels, strides, paddings, dilations and groups, on 12 channels.
std::vector<ConvLayer> geometries() {
    return {{{12}, 4, {7, 6}, {5, 1}, 1, 1, Padding2d(2, 0)},
            {{12}, 6, {9, 7}, {3, 2}, 2, {2, 1}, Padding2d(1, 0), {2, 1}, 2},
            {{12}, 5, {6, 9}, {2, 3}, 1, {1, 2}, Padding2d(0, 2, 1, 0), {1, 2}, 1, false, leaky},
            {{12}, 3, {9, 8}, 5, 1, 2, {}, 1, 3, true, relu},
            {{12}, 2, {8, 10}, 7, 1, 3},
            {{12}, 12, {5, 6}, 3, 2, 1, {}, 1, 12},
            {{12}, 24, {5, 4}, 3, 1, 1, {}, 2, 12, false},
            {{12}, 7, {7, 7}, 1, 2, 2},
            {{12}, 5, {8, 9}, 2, 1, 3, 0},
            {{12}, 4, {3, 2}, 3, 1, 1, 3},
            {{12}, 9, 1, 3, 2},
            {{12}, 4, 1, 7}};
}

/// Channel counts on each side of vector widths and tile sizes, with few pixels where both are large.
std::vector<ConvLayer> channel_edges() {
    std::vector<ConvLayer> layers;
    const std::vector<std::pair<std::int64_t, std::int64_t>> pairs = {
        {1, 1},   {3, 17},  {7, 32},  {8, 8},   {9, 7},   {16, 33}, {31, 16}, {32, 32},
        {33, 9},  {64, 64}, {65, 8},  {72, 24}, {8, 65},  {128, 8}, {8, 128}, {129, 5},
        {5, 129}, {256, 8}, {8, 256}, {264, 4}, {4, 264}, {96, 40}, {64, 136}};
    for (const auto& [channels, filters] : pairs) {
        const Size2d size = channels * filters > 3000 ? Size2d(3, 3) : channels * filters > 600 ? Size2d(3, 5) : 6;
        const std::size_t turn = layers.size() % 4;
        layers.push_back({{channels}, filters, size, 3, 1, 1, {}, 1, 1, turn != 3, turn == 1 ? relu : none});
    }
    layers.push_back({{128}, 128, {2, 2}, 3});
    layers.push_back({{256}, 256, {2, 3}, 1});
    layers.push_back({{128}, 64, {3, 3}, 3, 1, 1, {}, 1, 2, true, leaky});
    layers.push_back({{64}, 64, {3, 4}, 3, 1, 1, {}, 1, 8});
    return layers;
}

/// Pixel counts around tiles of 128 and blocks of 256, and batches.
std::vector<ConvLayer> pixel_edges() {
    return {{{8}, 8, {1, 127}},
            {{8}, 8, {8, 16}},
            {{8}, 8, {43, 3}, 3, 1, 1, {}, 1, 1, true, leaky},
            {{16}, 8, {19, 21}},
            {{32}, 16, {13, 11}, 3, 2, 1, {}, 1, 1, true, relu},
            {{64}, 8, {17, 17}},
            {{64}, 64, {15, 18}, 1},
            {{128}, 16, {9, 15}, {1, 2}, 2},
            {{8}, 4, {37, 35}},
            {{8}, 8, {23, 27}, 3, 2, 2},
            {{2}, 3, {1, 700}},
            {{1}, 2, {129, 131}, 1},
            {{8}, 5, {3, 4}, 3, 0},
            {{8}, 5, {3, 4}, 3, 33},
            {{8}, 8, {2, 2}, 3, 37}};
}

std::vector<DeformLayer> deform_layers() {
    std::vector<DeformLayer> layers;
    for (const ConvLayer& conv : geometries()) {
        const std::int64_t offset_groups = std::vector{1, 3, 2, 4, 1, 12}[layers.size() % 6];
        layers.push_back({conv, offset_groups, layers.size() % 4 != 2});
    }
    for (const auto& convs : {channel_edges(), pixel_edges()}) {
        for (const ConvLayer& conv : convs) {
            layers.push_back({conv, 1, layers.size() % 5 != 0, layers.size() % 7 == 0});
        }
    }
    for (const auto& [channels, offset_groups] : std::vector<std::pair<std::int64_t, std::int64_t>>{
             {8, 2}, {16, 2}, {16, 16}, {24, 4}, {32, 2}, {40, 2}, {64, 2}, {64, 8}, {64, 16}, {128, 2}, {128, 4}}) {
        layers.push_back({{{channels}, 8, {5, 6}}, offset_groups, true, channels == 32});
    }
    layers.push_back({{{64}, 16, {12, 13}}, 4});
    layers.push_back({{{64}, 32, {4, 5}, 3, 1, 1, {}, 1, 2}, 4});
    layers.push_back({{{1280}, 80, {2, 2}, 3, 1, 1, {}, 1, 80}, 80});
    // Narrow offset groups under wide tiles of filters, and groups of both kinds that cut each other.
    layers.push_back({{{16}, 136, {3, 4}}, 2});
    layers.push_back({{{32}, 72, {8, 9}}, 2});
    layers.push_back({{{120}, 10, {4, 18}, 3, 1, 1, {}, 1, 2}, 3});
    layers.push_back({{{48}, 192, {3, 3}, 3, 1, 1, {}, 1, 3}});
    layers.push_back({.conv = {{128}, 8, {19, 11}, 3, 2}, .offset_groups = 2, .offsets = Offsets::normal});
    layers.push_back({{{64}, 8, {18, 26}, {2, 3}, 1, 1, Padding2d(0, 2, 1, 0), 2}});
    layers.push_back({{{64}, 8, {9, 1}, 3, 2}});
    layers.push_back({{{64}, 8, {1, 9}, 3, 2}});
    layers.push_back({.conv = {{64}, 4, {20, 30}}, .offsets = Offsets::converging});
    layers.push_back({.conv = {{8}, 8, {20, 21}, 3, 2}, .offsets = Offsets::converging});
    layers.push_back({.conv = {{64}, 8, {12, 12}}, .offset_groups = 2, .offsets = Offsets::converging});
    return layers;
}

std::vector<AggregateLayer> aggregate_layers() {
    using enum Packing;
    std::vector<AggregateLayer> layers;
    for (const std::int64_t width : {4, 16, 32, 64}) {
        layers.push_back({4, width, {7, 9}, padded, 2});
        layers.push_back({3, width, {5, 6}, separate});
        layers.push_back({1, width, {17, 19}, width == 16 ? packed : padded});
    }
    for (const std::int64_t width : {1, 3, 8, 12, 24, 33, 128, 264}) {
        layers.push_back({2, width, {4, 5}, static_cast<Packing>(layers.size() % 3)});
    }
    for (const ConvLayer& conv : geometries()) {
        layers.push_back({2, layers.size() % 2 == 0 ? 8 : 16, conv.size, static_cast<Packing>(layers.size() % 3),
                          conv.batch, conv.kernel, conv.stride, conv.padding, conv.dilation,
                          layers.size() % 4 == 1 ? 2.0F : 1.0F});
    }
    for (const std::int64_t batch : {0, 33, 37}) {
        layers.push_back({2, 8, {2, 3}, padded, batch});
    }
    const std::vector<AggregateLayer> others = {
        {80, 16, {3, 3}},
        {8, 32, {14, 14}},
        {16, 32, {5, 7}, separate},
        {2, 16, {33, 35}},
        {1, 8, {1, 700}},
        {2, 32, {9, 1}, padded, 2},
        {2, 32, {1, 9}, padded, 2},
        {.groups = 3, .width = 64, .size = {20, 3}, .packing = separate, .padding = 0},
        {.groups = 2, .width = 32, .size = {6, 7}, .remove_center = true},
        {.groups = 3, .size = {6, 5}, .packing = separate, .kernel = {3, 5}, .scale = 0.5F, .remove_center = true},
        {.groups = 2, .size = {7, 7}, .kernel = 5, .scale = 1.5F, .remove_center = true},
        {.groups = 4, .width = 32, .size = {6, 6}, .scale = 2},
        {.groups = 2, .width = 32, .size = {6, 7}, .float32_fields = true},
        {.groups = 2, .size = {6, 7}, .packing = separate, .float32_fields = true},
        {.groups = 2, .width = 32, .size = {18, 19}, .batch = 2, .offsets = Offsets::converging},
        {.groups = 1, .size = {20, 20}, .packing = separate, .offsets = Offsets::converging}};
    layers.insert(layers.end(), others.begin(), others.end());
    return layers;
}

Case thorough(Case tested) {
    tested.thorough = true;
    return tested;
}

template <class Layer, class Make> std::vector<Case> cases_of(const std::vector<Layer>& layers, const Make& make) {
    std::vector<Case> cases;
    cases.reserve(layers.size());
    for (const Layer& layer : layers) {
        cases.push_back(make(layer));
    }
    return cases;
}

std::vector<DeformLayer> large_deform_layers() {
    return {{{{128}, 128, {21, 25}, 3, 2}},
            {.conv = {{64}, 64, {64, 64}}, .offsets = Offsets::normal},
            {{{256}, 256, {15, 18}, 3, 1, 1, {}, 1, 1, true, relu}},
            {.conv = {{192}, 130, {47, 61}, 3, 2}, .offset_groups = 3, .offsets = Offsets::normal},
            {{{96}, 72, {41, 37}, 3, 3, 2}, 4, false, true},
            {{{32}, 32, {40, 40}, 3, 5}, 2}};
}

/// On a GPU their samples' gradients pass through the scratch in parts: of images, of offset groups, and of one group.
std::vector<DeformLayer> layers_in_parts() {
    return {{{{64}, 2, {100, 101}, 3, 7}}, {{{56}, 2, {200, 201}}, 7}, {{{320}, 2, {110, 111}}}};
}

std::vector<AggregateLayer> large_aggregate_layers() {
    return {{.groups = 4, .width = 32, .size = 56, .batch = 3, .offsets = Offsets::normal},
            {8, 32, 28, Packing::padded, 5},
            {16, 32, 14, Packing::padded, 9},
            {5, 16, {45, 67}, Packing::separate, 2},
            {2, 64, 40, Packing::packed, 2}};
}

} // namespace

std::vector<Case> deform_cases() {
    std::vector<Case> cases = cases_of(deform_layers(), deform_case);
    for (const ActivationKind kind : {ActivationKind::swish, ActivationKind::mish, ActivationKind::hard_swish}) {
        cases.push_back(deform_case({{{16}, 12, {4, 5}, 3, 1, 1, {}, 1, 1, true, kind}}));
    }
    cases.push_back(thorough(deform_case({{{32}, 16, {5, 7}, 3, 2}})));
    return cases;
}

std::vector<Case> deform_backward_cases() {
    std::vector<Case> cases = cases_of(deform_layers(), [](const auto& layer) { return deform_backward_case(layer); });
    for (const unsigned wanted : {1, 2, 4, 8, 16, 3, 10, 11, 20, 21, 30}) {
        const auto has = [&](unsigned bit) { return (wanted >> bit & 1U) != 0; };
        const ConvLayer conv{{32}, 8, {4, 5}, 3, 1, 1, {}, 1, 1, true, wanted % 3 == 1 ? relu : none};
        cases.push_back(deform_backward_case({conv}, {has(0), has(1), has(2), has(3), has(4)}));
    }
    for (const unsigned wanted : {1, 2, 4, 8}) {
        cases.push_back(
            deform_backward_case({{{64}, 6, {4, 5}}}, {wanted == 1, wanted == 2, wanted == 4, wanted == 8}));
    }
    cases.push_back(deform_backward_case({{{64}, 512, {2, 2}}}));
    cases.push_back(deform_backward_case({{{64}, 10, {17, 9}, {2, 3}}}));
    cases.push_back(deform_backward_case({{{64}, 8, {9, 10}, 3, 1, 1, {}, 2}}));
    cases.push_back(thorough(deform_backward_case({{{32}, 16, {3, 5}, 3, 2}})));
    return cases;
}

std::vector<Case> aggregate_cases() {
    std::vector<Case> cases = cases_of(aggregate_layers(), aggregate_case);
    cases.push_back(aggregate_case({.groups = 2, .size = {7, 6}, .dilation = 2, .scale = 0.7F}));
    cases.push_back(thorough(aggregate_case({2, 32, {5, 7}, Packing::padded, 2})));
    return cases;
}

std::vector<Case> aggregate_backward_cases() {
    std::vector<Case> cases =
        cases_of(aggregate_layers(), [](const auto& layer) { return aggregate_backward_case(layer); });
    for (unsigned wanted = 1; wanted < 7; ++wanted) {
        const DeformAggregateGradients flags{(wanted & 1U) != 0, (wanted & 2U) != 0, (wanted & 4U) != 0};
        cases.push_back(aggregate_backward_case({2, 16, {4, 5}, Packing::separate}, flags));
        if (wanted < 3) {
            cases.push_back(aggregate_backward_case({2, 32, {4, 5}}, flags));
        }
    }
    cases.push_back(thorough(aggregate_backward_case({2, 32, {5, 7}, Packing::padded, 2})));
    return cases;
}

std::vector<Case> conv_backward_cases() {
    std::vector<ConvLayer> layers = {{{15, 5, 34, 42, 7, 9, 88, 233}, 11, {3, 3}, 3, 1, 1, {}, 1, 1, true, relu},
                                     {{24, 40}, 22, {6, 7}, 3, 1, 1, {}, 1, 1, true, leaky},
                                     {{24, 24, 24, 118}, 24, {5, 6}, 1, 2},
                                     {{8, 16}, 8, {17, 18}},
                                     {{5, 4, 3}, 6, {7, 8}, 3, 2, 2, {}, 1, 2},
                                     {{3, 5}, 8, {5, 5}, 3, 1, 1, {}, 1, 8},
                                     {{40}, 40, {9, 10}, 3, 2, 2, {}, 1, 40, true, relu},
                                     {{13}, 13, {11, 12}, 5, 3, 1, {}, 1, 13, true, leaky},
                                     {{16}, 16, {21, 19}, {3, 2}, 2, {2, 3}, Padding2d(1, 0), {2, 1}, 16, false},
                                     {{3}, 8, {17, 18}, 8, 1, 8, 0},
                                     {{8}, 8, {13, 14}, 3, 1, {4, 2}, {}, {6, 2}},
                                     {{1280}, 80, {2, 2}, 3, 1, 1, {}, 1, 80},
                                     {Shape(64, 1), 3, {3, 4}}};
    for (const auto& more : {geometries(), channel_edges(), pixel_edges()}) {
        layers.insert(layers.end(), more.begin(), more.end());
    }
    std::vector<Case> cases = cases_of(layers, [](const auto& layer) { return conv_backward_case(layer); });
    const std::vector<Conv2dGradients> subsets = {{7, false, false}, {2, false, false}, {5, true, false},
                                                  {0, true, false},  {0, false, true},  {0, true, true}};
    for (const Conv2dGradients& wanted : subsets) {
        cases.push_back(conv_backward_case({{8, 5, 16}, 9, {4, 5}, 3, 1, 1, {}, 1, 1, true, relu}, wanted));
    }
    cases.push_back(thorough(conv_backward_case({{16, 8}, 16, {4, 5}, 3, 2})));
    return cases;
}

std::vector<Case> large_deform_cases() { return cases_of(large_deform_layers(), deform_case); }
std::vector<Case> large_aggregate_cases() { return cases_of(large_aggregate_layers(), aggregate_case); }

std::vector<Case> large_deform_backward_cases() {
    std::vector<DeformLayer> layers = large_deform_layers();
    std::ranges::copy(layers_in_parts(), std::back_inserter(layers));
    return cases_of(layers, [](const auto& layer) { return deform_backward_case(layer); });
}

std::vector<Case> large_aggregate_backward_cases() {
    return cases_of(large_aggregate_layers(), [](const auto& layer) { return aggregate_backward_case(layer); });
}

std::vector<Case> large_conv_backward_cases() {
    const std::vector<ConvLayer> layers = {
        {{15, 5, 34, 42, 7, 9, 88, 233}, 123, {29, 29}, 3, 1, 1, {}, 1, 1, true, relu},
        {{64}, 64, {56, 56}, 3, 2},
        {{128}, 256, {29, 31}, 3, 2, 2, {}, 1, 1, false, leaky},
        {{24, 24, 24, 24, 118}, 192, {48, 48}, 1, 2},
        {{16}, 16, {130, 140}},
        {{48}, 48, {57, 55}, 3, 2, 1, {}, 1, 48},
        // The general kernel sums its blocks of pixels in two rounds.
        {{160}, 168, {69, 69}}};
    return cases_of(layers, [](const auto& layer) { return conv_backward_case(layer); });
}

} // namespace convoy::cases

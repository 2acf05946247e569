#include "ops/table/conv_case.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::cases {
namespace {

using Layers = std::vector<ConvLayer>;

constexpr Activation relu = ActivationKind::relu;
constexpr Activation leaky = {ActivationKind::leaky_relu, 0.125F};
constexpr Activation mish = ActivationKind::mish;
constexpr Activation swish = ActivationKind::swish;

Shape awkward_channels() { return {15, 5, 34, 42, 7, 9, 88, 233}; }

ConvLayer depthwise(std::int64_t channels, Size2d size, Size2d kernel, Size2d stride, std::int64_t batch = 1) {
    return {{channels}, channels, size, kernel, batch, stride, {}, 1, channels, true, leaky};
}

/// Channel counts on each side of vector widths and tile sizes, in and out.
Layers channel_edges() {
    Layers layers;
    const std::vector<std::pair<std::int64_t, std::int64_t>> pairs = {
        {1, 1},   {3, 16},  {7, 32},  {8, 8},   {9, 7},    {14, 3},  {16, 17},  {17, 15}, {24, 48},
        {32, 14}, {32, 32}, {33, 31}, {48, 33}, {64, 64},  {65, 9},  {16, 65},  {96, 24}, {8, 96},
        {128, 8}, {8, 128}, {129, 5}, {4, 129}, {16, 255}, {255, 4}, {256, 16}, {8, 256}, {272, 8}};
    for (const auto& [channels, filters] : pairs) {
        const bool wide = channels * filters > 1500;
        layers.push_back({{channels}, filters, wide ? Size2d(4, 5) : Size2d(7, 9), 3, 1, 1, {}, 1, 1, true, relu});
        layers.push_back({.channels = {filters}, .filters = channels, .size = {5, 7}, .kernel = 1, .batch = 2});
    }
    layers.push_back({{272}, 272, {3, 5}, 1});
    layers.push_back({{128}, 136, {2, 3}, 3});
    layers.push_back({{1024}, 24, {3, 3}, 3});
    layers.push_back({{512}, 136, {1, 2}, 1});
    return layers;
}

/// Widths around mask words, pixel counts around tiles, and batches.
Layers pixel_edges() {
    Layers layers;
    const std::vector<Size2d> sizes = {{1, 1},  {1, 9},  {9, 1},  {2, 31},  {2, 32},  {3, 33},  {1, 63},  {2, 64},
                                       {2, 65}, {5, 13}, {3, 43}, {1, 127}, {15, 17}, {16, 16}, {1, 257}, {19, 35}};
    for (const Size2d size : sizes) {
        layers.push_back({.channels = {8}, .filters = 8, .size = size, .activation = leaky});
        layers.push_back({.channels = {16}, .filters = 24, .size = size, .kernel = 1, .residual = true});
    }
    for (const std::int64_t batch : {0, 33, 37}) {
        layers.push_back({{8}, 5, {3, 4}, 3, batch});
        layers.push_back(depthwise(8, {3, 4}, 3, 1, batch));
    }
    layers.push_back({{32}, 40, 1, 1, 37});
    layers.push_back({{16}, 16, {13, 21}, 3, 2, 1, {}, 1, 1, true, relu});
    layers.push_back({{32}, 32, {9, 35}, 3, 1, 1, {}, 1, 1, true, relu});
    layers.push_back({{64}, 72, {17, 17}, 1});
    // Almost whole numbers of rectangular tiles.
    layers.push_back({.channels = {4}, .filters = 5, .size = {16, 31}, .batch = 2, .residual = true});
    layers.push_back({.channels = {3}, .filters = 4, .size = {61, 63}, .stride = 2});
    return layers;
}

Layers geometries() {
    Layers layers = {
        {.size = {9, 8}, .kernel = {5, 1}, .padding = Padding2d(2, 0)},
        {.size = {6, 11}, .kernel = {1, 7}},
        {.size = {11, 9}, .kernel = {3, 2}, .stride = {2, 1}, .padding = 1, .dilation = {2, 1}},
        {.size = {13, 15}, .kernel = 7, .stride = 2},
        {.size = {2, 3}, .kernel = 7},
        {.size = {7, 6}, .kernel = 5},
        {.size = {11, 35}, .batch = 2, .stride = 2},
        {.size = {10, 12}, .stride = 2, .padding = Padding2d(0, 0, 1, 1)},
        {.size = {7, 9}, .padding = Padding2d(2, 0, 1, 3)},
        {.size = {7, 9}, .padding = 0},
        {.size = {3, 4}, .padding = 4},
        {.size = {5, 6}, .kernel = 1, .padding = Padding2d(1, 2)},
        {.size = {9, 67}, .kernel = 1, .batch = 2, .stride = 2},
        {.size = {9, 11}, .dilation = 2},
        {.size = {7, 40}, .padding = Padding2d(3, 1), .dilation = {3, 17}},
        {.size = {12, 16}, .kernel = 4, .stride = 4, .padding = 0},
        {.size = {11, 17}, .kernel = 2, .stride = {3, 5}, .padding = 0},
    };
    Layers all;
    for (ConvLayer layer : layers) {
        const auto with = [&](std::int64_t channels, std::int64_t filters, std::int64_t groups) {
            layer.channels = {channels};
            layer.filters = filters;
            layer.groups = groups;
            all.push_back(layer);
        };
        with(3, 10, 1);
        with(16, 8, 1);
        with(24, 24, 24);
    }
    return all;
}

/// Thin layers that are large enough for a square of 8 by 8 pixels whose windows touch no border.
Layers inner_tiles() {
    Layers layers = {
        {.channels = {8}, .filters = 16, .size = {35, 34}, .stride = 2},
        {.channels = {16}, .filters = 3, .size = {20, 52}, .kernel = {2, 5}, .stride = {1, 3}},
        {.channels = {8, 16, 5}, .filters = 4, .size = {19, 20}, .dilation = 2},
        {.channels = {8}, .filters = 64, .size = {17, 18}, .activation = swish, .residual = true},
    };
    for (const std::int64_t channels : {8, 16, 24, 32, 40, 64, 72, 128}) {
        layers.push_back({.channels = {channels}, .filters = 2, .size = {17, 18}});
    }
    return layers;
}

/// Layers that a kernel which keeps a tile's halo divides in other ways: by the depth, the filters and the images.
Layers halos() {
    return {
        {.channels = {200, 75}, .filters = 20, .size = {3, 11}, .activation = swish, .residual = true},
        {.channels = {72}, .filters = 40, .size = {9, 10}, .stride = 2},
        {.channels = {8}, .filters = 530, .size = {2, 9}},
        {.channels = Shape(16, 12), .filters = 17, .size = {3, 9}},
        {.channels = {24}, .filters = 3, .size = {5, 6}, .batch = 140},
        // Whole halos lie in the padding, on every side.
        {.channels = {2}, .filters = 2, .size = {2, 3}, .padding = Padding2d(41, 1)},
        {.channels = {2}, .filters = 2, .size = {2, 3}, .padding = Padding2d(1, 41)},
    };
}

/// Images that are just large enough for Vulkan's larger tiles.
Layers large_tiles() {
    return {
        {.channels = {8}, .filters = 24, .size = {64, 65}, .activation = swish},
        {.channels = {8, 16}, .filters = 72, .size = {65, 64}, .kernel = 1, .residual = true},
        {.channels = {4}, .filters = 40, .size = {127, 129}, .stride = 2},
        depthwise(24, {32, 33}, 3, 1),
    };
}

Layers groupings() {
    Layers layers = {
        {{6}, 4, {11, 9}, {3, 2}, 2, {2, 1}, Padding2d(1), {2, 1}, 2},
        {.channels = {32}, .filters = 32, .size = {5, 7}, .groups = 2, .residual = true},
        {.channels = {15}, .filters = 21, .size = {5, 7}, .groups = 3},
        {.channels = {32}, .filters = 32, .size = {5, 7}, .groups = 8},
        {.channels = {128}, .filters = 64, .size = {5, 7}, .kernel = 1, .groups = 2},
        {.channels = {1280}, .filters = 1280, .size = {2, 3}, .kernel = 1, .groups = 80},
        {.channels = {16}, .filters = 8, .size = {5, 7}, .groups = 8},
        {.channels = {8}, .filters = 16, .size = {5, 7}, .groups = 8},
        {.channels = {5}, .filters = 15, .size = {7, 9}, .kernel = 5, .stride = 2, .groups = 5},
        {.channels = {16}, .filters = 16, .size = {6, 9}, .groups = 16, .bias = false, .residual = true},
        {{40}, 40, {6, 9}, 5, 2, 1, {}, 1, 40, true, mish, true, relu},
        depthwise(272, {4, 5}, 3, 1),
        depthwise(255, {5, 5}, 5, 2),
        depthwise(96, 1, 3, 1, 3),
        depthwise(72, {8, 21}, 7, 1),
        depthwise(19, {4, 29}, {2, 7}, 1, 2),
        {.channels = {32}, .filters = 32, .size = {6, 41}, .stride = 2, .dilation = 2, .groups = 32},
    };
    for (const std::int64_t kernel : {3, 5}) {
        for (const std::int64_t stride : {1, 2}) {
            layers.push_back(depthwise(7, {9, 33}, kernel, stride));
            layers.push_back(depthwise(16, {10, 66}, kernel, stride));
            layers.push_back(depthwise(48, {7, 10}, kernel, stride, 2));
        }
    }
    return layers;
}

Layers joins() {
    return {
        {awkward_channels(), 123, {5, 9}, 1, 1, 1, {}, 1, 1, true, relu},
        {awkward_channels(), 123, {2, 3}},
        {awkward_channels(), 8, {7, 9}},
        {{8, 16}, 16, {9, 15}},
        {{32, 64, 32}, 24, {9, 15}, 1},
        {{24, 40, 70}, 14, {5, 7}, 3, 2, 2},
        {{1, 1, 1}, 5, {5, 34}},
        {Shape(17, 3), 9, {4, 5}},
        {Shape(64, 8), 8, {4, 5}, 1},
        {.channels = {5, 7}, .filters = 6, .size = {5, 7}, .groups = 3},
        {.channels = {8, 3, 5}, .filters = 16, .size = {5, 7}, .groups = 16},
        {.channels = {16, 8}, .filters = 16, .size = {5, 7}, .batch = 3, .activation = leaky, .residual = true},
    };
}

Layers epilogues() {
    Layers layers = {
        {.channels = {16}, .filters = 16, .size = {6, 7}, .bias = false},
        {.channels = {16}, .filters = 14, .size = {6, 7}, .batch = 3, .stride = 2, .bias = false, .residual = true},
        {{8}, 72, {6, 7}, 3, 1, 1, {}, 1, 1, true, {}, true, relu},
        {{8}, 136, {6, 7}, 1, 2, 1, {}, 1, 1, true, mish, true, leaky},
        {{16}, 16, {6, 7}, 3, 1, 1, {}, 1, 1, true, leaky, true, swish},
    };
    for (const Activation& activation : all_activations()) {
        layers.push_back({.channels = {8}, .filters = 19, .size = {3, 6}, .kernel = 1, .activation = activation});
    }
    return layers;
}

Layers random_layers() {
    Random random("conv");
    Layers layers;
    while (layers.size() < 40) {
        const auto pair = [&](std::int64_t low, std::int64_t high) {
            return Size2d{random.integer(low, high), random.integer(low, high)};
        };
        ConvLayer layer{.size = {random.integer(1, 12), random.integer(1, 40)},
                        .kernel = pair(1, 4),
                        .batch = random.integer(1, 3),
                        .stride = pair(1, 2),
                        .padding = Padding2d{random.integer(0, 2), random.integer(0, 2), random.integer(0, 2),
                                             random.integer(0, 2)},
                        .dilation = pair(1, 2),
                        .groups = random.pick<std::int64_t>({1, 1, 1, 2, 3}),
                        .bias = random.chance(0.7),
                        .activation = random.pick<Activation>({{}, relu, leaky, swish}),
                        .residual = random.chance(0.3)};
        const std::int64_t unit = layer.groups * random.pick<std::int64_t>({1, 8});
        for (auto images = random.pick<int>({1, 1, 2, 3}); images > 0; --images) {
            layer.channels.push_back(unit * random.integer(1, 40 / unit));
        }
        layer.filters = unit * random.integer(1, 48 / unit);
        const std::int64_t work = layer.batch * layer.rows().outputs(layer.size.height) *
                                  layer.columns().outputs(layer.size.width) * layer.kernel.height * layer.kernel.width *
                                  std::reduce(layer.channels.begin(), layer.channels.end()) * layer.filters;
        if (work > 0 && work < 500'000) {
            layers.push_back(layer);
        }
    }
    return layers;
}

std::vector<Case> cases_of(const std::vector<Layers>& lists) {
    std::vector<Case> cases;
    for (const Layers& layers : lists) {
        std::ranges::transform(layers, std::back_inserter(cases), conv_case);
    }
    return cases;
}

} // namespace

std::vector<Case> conv_cases() {
    return cases_of({channel_edges(), pixel_edges(), geometries(), inner_tiles(), halos(), groupings(), joins(),
                     epilogues(), large_tiles(), random_layers()});
}

std::vector<Case> large_conv_cases() {
    return cases_of({{
        {{7}, 32, {270, 481}, 3, 1, 1, {}, 1, 1, true, relu},
        {{32}, 32, {270, 481}, 3, 1, 1, {}, 1, 1, true, relu},
        {{32}, 14, {135, 241}, 3, 5},
        {{2}, 3, {701, 700}, 3, 9},
        {{8}, 24, {70001, 3}, 3, 3}, // More words of masks than a GPU's blocks take at once.
        {{3}, 32, {417, 415}, 3, 2, 2},
        {{64}, 64, {151, 153}, 3, 3, 1, {}, 1, 1, true, leaky, true},
        {{64}, 128, {151, 153}, 3, 4, 2},
        {{128}, 255, {77, 75}, 1, 7},
        {{128}, 272, {77, 75}, 3, 3},
        {{512}, 1024, {19, 19}, 3},
        {{2048}, 512, {19, 19}, 1},
        {{16}, 96, {143, 193}, 1, 4},
        {{40}, 47, {127, 191}, 3, 3, 1, {}, 1, 1, true, {}, true, relu},
        {{72}, 110, {127, 95}, 3, 5, 1, {}, 2, 1, true, leaky, true},
        {{48}, 80, {97, 131}, {3, 5}, 3, 1, Padding2d(0, 3, 2, 1), 1, 1, true, relu, true},
        {{24}, 112, {131, 97}, 1, 5, 1, {}, 1, 1, true, {}, true, relu},
        {{256}, 384, {39, 37}, 3, 9, 1, {}, 1, 1, true, leaky, true},
        {awkward_channels(), 123, {87, 87}, 3, 1, 1, {}, 1, 1, true, relu},
        {{24, 40, 96}, 70, {128, 128}, 3, 3},
        {.channels = {128}, .filters = 128, .size = {57, 55}, .batch = 8, .groups = 4},
        depthwise(96, {143, 193}, 3, 1, 2),
        depthwise(48, {287, 385}, 3, 2, 2),
        depthwise(272, {37, 49}, 5, 1, 8),
    }});
}

std::vector<Case> huge_conv_cases() {
    const ConvLayer full{.channels = {32}, .filters = 32, .size = {1025, 1024}, .batch = 66};
    ConvLayer pointwise = full;
    pointwise.kernel = 1;
    ConvLayer depthwise = full;
    depthwise.groups = 32;
    return {conv_case(full), conv_case(pointwise), conv_case(depthwise)};
}

} // namespace convoy::cases

#include "ops/table/conv_case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>

namespace convoy::cases {
namespace {

constexpr Activation leaky = {ActivationKind::leaky_relu, 0.125F};
constexpr Activation swish = ActivationKind::swish;

Array repeated(const Array& image, Size2d factor) {
    const Shape& shape = image.shape;
    Array large{{shape[0], shape[1], shape[2] * factor.height, shape[3] * factor.width}};
    for (std::int64_t line = 0; line < shape[0] * shape[1] * large.shape[2]; ++line) {
        for (std::int64_t x = 0; x < large.shape[3]; ++x) {
            large.values.push_back(image.values[line / factor.height * shape[3] + x / factor.width]);
        }
    }
    return large;
}

/// The sources of all the positions from the first one that is inside to the last.
std::vector<std::int64_t> sources_of(std::vector<std::int64_t> positions, std::int64_t size, std::int64_t factor) {
    std::erase_if(positions, [&](std::int64_t position) { return position < 0 || position >= size; });
    if (factor == 1 || positions.empty()) {
        return positions;
    }
    std::vector<std::int64_t> sources;
    for (std::int64_t position = positions.front(); position <= positions.back(); ++position) {
        sources.push_back(position / factor);
    }
    return sources;
}

/// The layer's size is that of the upsampled images.
Case upsampled_case(const ConvLayer& layer, const std::vector<Size2d>& factors) {
    Case made = conv_case(layer);
    made.op = std::make_shared<UpsampledConv2d>(dynamic_cast<const Conv2d&>(*made.op), factors);
    made.name += " upsampled";
    for (std::size_t image = 0; image < factors.size(); ++image) {
        made.name += text(' ', factors[image].height, 'x', factors[image].width);
        made.inputs[image].shape[2] /= factors[image].height;
        made.inputs[image].shape[3] /= factors[image].width;
    }
    made.oracle = [factors, convolve = made.oracle](std::vector<Array> inputs, bool whole) {
        std::ranges::transform(inputs, factors, inputs.begin(), repeated);
        return convolve(inputs, whole);
    };
    made.reads = [=, reads = made.reads](std::size_t input, std::size_t axis, std::int64_t output) {
        const auto along = [&](Size2d size) { return axis == 0 ? size.height : size.width; };
        return input < factors.size() ? sources_of(reads(input, axis, output), along(layer.size), along(factors[input]))
                                      : reads(input, axis, output);
    };
    return made;
}

} // namespace

std::vector<Case> upsampled_cases() {
    std::vector<Case> cases;
    for (const std::int64_t kernel : {1, 3}) {
        const auto add = [&](ConvLayer layer, const std::vector<Size2d>& factors) {
            layer.kernel = kernel;
            cases.push_back(upsampled_case(layer, factors));
        };
        add({.channels = {16}, .filters = 8, .size = {6, 10}}, {2});
        add({.channels = {128, 64}, .filters = 64, .size = {6, 8}, .batch = 2, .activation = swish}, {2, 1});
        add({.channels = {8, 72}, .filters = 136, .size = {4, 6}, .residual = true}, {1, 2});
        add({.channels = {8, 8}, .filters = 16, .size = {18, 70}, .activation = swish}, {2, 1});
        add({.channels = {17, 3}, .filters = 7, .size = {12, 45}, .batch = 2}, {3, 1});
        add({.channels = {5, 7, 16, 3}, .filters = 19, .size = {12, 12}, .batch = 3}, {4, 3, 3, {1, 6}});
        add({.channels = {8}, .filters = 8, .size = {5, 35}, .bias = false}, {{5, 35}});
        add({.channels = {8, 8}, .filters = 8, .size = {3, 5}}, {1, 1});
        add({.channels = {8, 16}, .filters = 8, .size = {9, 66}, .stride = 2}, {3, {1, 2}});
        add({.channels = {16}, .filters = 8, .size = {6, 8}, .padding = Padding2d(3, 0, 1, 2)}, {2});
        add({.channels = {8, 3}, .filters = 5, .size = {8, 14}, .dilation = {2, 5}}, {2, 1});
        add({.channels = {5, 7}, .filters = 6, .size = {4, 6}, .groups = 3}, {2, 1});
        add({.channels = {16, 11}, .filters = 27, .size = {6, 20}, .groups = 27}, {2, 1});
        add({.channels = {8}, .filters = 8, .size = {2, 4}, .batch = 0}, {2});
    }
    return cases;
}

std::vector<Case> large_upsampled_cases() {
    return {
        upsampled_case({{128, 64}, 64, {60, 80}, 1, 16, 1, {}, 1, 1, true, leaky}, {2, 1}),
        upsampled_case({{256, 128}, 128, {30, 40}, 1, 17, 1, {}, 1, 1, true, leaky}, {2, 1}),
        upsampled_case({{40, 520, 72}, 272, {66, 78}, 1, 3, 1, {}, 1, 1, true, {}, true}, {1, 3, {2, 1}}),
        upsampled_case({{64, 32}, 32, {128, 160}, 3, 2}, {2, 1}),
    };
}

} // namespace convoy::cases

#pragma once

#include "frames.hpp"

#include <convoy/net/agreement.hpp>

namespace convoy::testing {

/// Three convolutions from a grey picture to another.
inline Model small_filter(std::int64_t height, std::int64_t width, unsigned seed = 1) {
    Model model{.input = {.width = width, .height = height, .channels = 1}, .is_image_to_image = true};
    Graph& graph = model.graph;
    const Conv2dOptions hidden = {.padding = 1, .activation = ActivationKind::relu};
    Value x = graph.input("picture", {1, 1, height, width});
    x = graph.conv2d("first", x, random_tensor({8, 1, 3, 3}, seed, -0.3F, 0.5F), {}, hidden);
    x = graph.conv2d("second", x, random_tensor({8, 8, 3, 3}, seed + 1, -0.15F, 0.2F), {}, hidden);
    graph.output("filtered",
                 graph.conv2d("last", x, random_tensor({1, 8, 3, 3}, seed + 2, -0.1F, 0.15F), {}, {.padding = 1}));
    return model;
}

struct Scene {
    std::int64_t height = 48;
    std::int64_t width = 64;
    /// In 255ths.
    float noise = 3;
    float brightness = 0;
    unsigned backdrop = 7;

    /// A square that crosses a still texture, under fresh noise.
    HostTensor frame(std::int64_t number) const {
        const Shape shape = {1, 1, height, width};
        HostTensor picture =
            with_patch(random_tensor(shape, backdrop, 0.2F, 0.7F), number * 3 % height, number * 2 % width, 8, 0.9F);
        const HostTensor grain = random_tensor(shape, 1000 + number, -noise, noise);
        for (std::int64_t index = 0; index < picture.elements(); ++index) {
            picture.floats()[index] += (grain.floats()[index] + brightness) / 255;
        }
        return picture;
    }
};

inline Keep decibels(double value) { return {value, Keep::Unit::decibels}; }

} // namespace convoy::testing

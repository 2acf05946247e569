#version 460
#extension GL_GOOGLE_include_directive : require

// The general deformable convolution, and the aggregation.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "deform/samples.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const bool aggregates = false;

PARAMETERS {
    Target target;
    int lanes;
    Image image;
    Window window;
    SampleField field;
    // The fields below are for the convolution only.
    Image weight; // Viewed as an image: the channel axis is the filter, the batch axis the input channel.
    Image bias;
    int group_inputs, group_filters;
    Activation activation;
};

vec4 aggregated(Pixel pixel, int group, int channel, int count) {
    vec4 sums = vec4(0);
    for (int tap = 0; tap < field.taps; ++tap) {
        sums += sample_quad(image, locate(field, window, pixel, group, tap), channel, count);
    }
    return sums;
}

vec4 convolved(Pixel pixel, int group, int channel, int count) {
    vec4 sums = vec4(0);
    for (int tap = 0; tap < field.taps; ++tap) {
        const int ky = tap / window.columns.taps, kx = tap - ky * window.columns.taps;
        Corners corners;
        for (int c = 0; c < group_inputs; ++c) {
            const int source = group * group_inputs + c;
            if (c == 0 || modulo(source, field.group_channels) == 0) {
                corners = locate(field, window, pixel, source / field.group_channels, tap);
            }
            float value = 0;
            [[unroll]] for (int corner = 0; corner < 4; ++corner) {
                if (has_corner(corners, corner)) {
                    value = fma(load(image, corner_pixel(corners, corner), source), corners.weights[corner], value);
                }
            }
            const vec4 weights = rounded(image.data.type, load_quad(weight, Pixel(c, ky, kx), channel, count));
            sums = fma(vec4(value), weights, sums);
        }
    }
    return sums;
}

vec4 formula(Pixel pixel, int channel, int count) {
    const int width = aggregates ? field.group_channels : group_filters;
    vec4 sums = vec4(0);
    for (int group = channel / width; group * width < channel + count; ++group) {
        const vec4 own =
            aggregates ? aggregated(pixel, group, channel, count) : convolved(pixel, group, channel, count);
        sums = mix(sums, own, lanes_within(channel, group * width, (group + 1) * width));
    }
    return aggregates ? sums : activated(sums + load_bias(bias, channel, count), activation);
}

#include "sparse/pixel_driver.glsl"

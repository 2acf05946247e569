#version 460
#extension GL_GOOGLE_include_directive : require

// The general convolution, and the depthwise one.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const bool is_depthwise = false;

PARAMETERS {
    Target target;
    int lanes;
    Window window;
    Image weight; // Viewed as an image: the channel axis is the filter, the batch axis the input channel.
    Image bias;
    int group_inputs, group_filters;
    Epilogue epilogue;
    Part parts[64];
};

vec4 weights_at(int input_channel, int ky, int kx, int channel, int count) {
    return rounded(target.image.data.type, load_quad(weight, Pixel(input_channel, ky, kx), channel, count));
}

vec4 depthwise_sums(Pixel pixel, int channel, int count) {
    vec4 sums = vec4(0);
    for (int ky = 0; ky < window.rows.taps; ++ky) {
        for (int kx = 0; kx < window.columns.taps; ++kx) {
            const Pixel source = tap_pixel(window, pixel, ky, kx);
            const vec4 values = is_inside(window, source) ? load_quad(parts[0].image, source, channel, count) : vec4(0);
            sums = fma(values, weights_at(0, ky, kx, channel, count), sums);
        }
    }
    return sums;
}

// Computes all four filters as if they belonged to this group.
vec4 group_sums(Pixel pixel, int group, int channel, int count) {
    const int first = group * group_inputs;
    vec4 sums = vec4(0);
    for (int index = 0, c = first; c < first + group_inputs; ++index) {
        const Part part = parts[index];
        const int end = min(part.end, first + group_inputs);
        for (int tap = 0; c < end && tap < window.rows.taps * window.columns.taps; ++tap) {
            const int ky = tap / window.columns.taps, kx = tap - ky * window.columns.taps;
            const Pixel source = tap_pixel(window, pixel, ky, kx);
            for (int each = c; each < end; ++each) {
                const float value = is_inside(window, source) ? load(part.image, source, each - part.first) : 0;
                sums = fma(vec4(value), weights_at(each - first, ky, kx, channel, count), sums);
            }
        }
        c = max(c, end);
    }
    return sums;
}

vec4 formula(Pixel pixel, int channel, int count) {
    vec4 sums = vec4(0);
    if (is_depthwise) {
        sums = depthwise_sums(pixel, channel, count);
    } else {
        for (int group = channel / group_filters; group * group_filters < channel + count; ++group) {
            sums = mix(sums, group_sums(pixel, group, channel, count),
                       lanes_within(channel, group * group_filters, (group + 1) * group_filters));
        }
    }
    return finished(sums + load_bias(bias, channel, count), epilogue, pixel, channel, count);
}

#include "sparse/pixel_driver.glsl"

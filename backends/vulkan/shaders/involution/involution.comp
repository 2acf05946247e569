#version 460
#extension GL_GOOGLE_include_directive : require

// Involution, with a given kernel or with one that is generated from hidden features.

#include "common/tensors.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const bool generates = false;

PARAMETERS {
    Target target;
    int lanes;
    Image image, bias;
    Window window;
    int group_channels;
    Image kernel; // Or the hidden features.
    int group_stride, tap_row_stride;
    // Only for a generated kernel.
    Image weight, kernel_bias;
    int hidden_channels;
};

float kernel_at(Pixel pixel, int group, int ky, int kx) {
    if (!generates) {
        return load(kernel.data, offset_of(kernel, pixel, kx) + group * group_stride + ky * tap_row_stride);
    }
    const int row = (group * window.rows.taps + ky) * window.columns.taps + kx;
    float sum = exists(kernel_bias) ? load(kernel_bias, Pixel(0, 0, 0), row) : 0;
    for (int c = 0; c < hidden_channels; c += 4) {
        const int count = min(hidden_channels - c, 4);
        const vec4 products = load_quad(kernel, pixel, c, count) *
                              rounded(image.data.type, load_quad(weight, Pixel(row, 0, 0), c, count));
        sum += dot(mix(vec4(0), products, lanes_within(0, 0, count)), vec4(1));
    }
    return sum;
}

vec4 formula(Pixel pixel, int channel, int count) {
    vec4 sums = load_bias(bias, channel, count);
    for (int group = channel / group_channels; group * group_channels < channel + count; ++group) {
        const bvec4 in_group = lanes_within(channel, group * group_channels, (group + 1) * group_channels);
        for (int ky = 0; ky < window.rows.taps; ++ky) {
            for (int kx = 0; kx < window.columns.taps; ++kx) {
                const Pixel source = tap_pixel(window, pixel, ky, kx);
                const vec4 values = is_inside(window, source) ? load_quad(image, source, channel, count) : vec4(0);
                sums = mix(sums, fma(values, rounded(image.data.type, vec4(kernel_at(pixel, group, ky, kx))), sums),
                           in_group);
            }
        }
    }
    return sums;
}

#include "sparse/pixel_driver.glsl"

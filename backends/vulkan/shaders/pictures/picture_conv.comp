#version 460
#extension GL_GOOGLE_include_directive : require

// PictureConv2d. See reference/pictures/picture_conv_formula.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"

PARAMETERS {
    Target target;
    int lanes;
    Image picture, weight, bias; // The weight's channels are its filters.
    Window window;
    int channels;
    vec3 gains, offsets;
    Activation activation;
};

float value_at(Pixel pixel, int channel) {
    const uint bits = bits_at(picture.data.address, uint(offset_of(picture, pixel, channel)));
    precise const float value = float(bits & 0xffu) * gains[channel] + offsets[channel];
    return value;
}

vec4 formula(Pixel pixel, int channel, int count) {
    const int type = target.image.data.type;
    vec4 sums = load_bias(bias, channel, count);
    for (int ky = 0; ky < window.rows.taps; ++ky) {
        for (int kx = 0; kx < window.columns.taps; ++kx) {
            const Pixel source = tap_pixel(window, pixel, ky, kx);
            for (int c = 0; c < channels; ++c) {
                const float x = is_inside(window, source) ? value_at(source, c) : 0;
                sums += rounded(type, vec4(x)) * rounded(type, load_quad(weight, Pixel(c, ky, kx), channel, count));
            }
        }
    }
    return activated(sums, activation);
}

#include "sparse/pixel_driver.glsl"

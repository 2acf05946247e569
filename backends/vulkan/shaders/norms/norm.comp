#version 460
#extension GL_GOOGLE_include_directive : require

// LayerNorm and GroupNorm, once moments.comp has found their statistics.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"

PARAMETERS {
    Target target;
    int lanes;
    Image image, means, scales, gain, bias;
    Activation activation;
};

vec4 formula(Pixel pixel, int channel, int count) {
    precise const vec4 centred = load_quad(image, pixel, channel, count) - load_quad(means, pixel, channel, count);
    const vec4 scaled = centred * load_quad(scales, pixel, channel, count);
    return activated(scaled * load_bias(gain, channel, count) + load_bias(bias, channel, count), activation);
}

#include "sparse/pixel_driver.glsl"

#version 460
#extension GL_GOOGLE_include_directive : require

// Binary, Activate, Copy and Pointwise on images.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const bool is_pointwise = false;

PARAMETERS {
    Target target;
    int lanes;
    Image a, b, c;
    int kind;
    Activation activation;
};

vec4 formula(Pixel pixel, int channel, int count) {
    vec4 values = load_quad(a, pixel, channel, count);
    if (is_pointwise) {
        const vec4 second = load_quad(b, pixel, channel, count), third = load_quad(c, pixel, channel, count);
        [[unroll]] for (int lane = 0; lane < 4; ++lane) {
            values[lane] = pointwise(kind, values[lane], second[lane], third[lane]);
        }
        return values;
    }
    return activated(exists(b) ? combined(kind, values, load_quad(b, pixel, channel, count)) : values, activation);
}

#include "sparse/pixel_driver.glsl"

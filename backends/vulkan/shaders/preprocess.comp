#version 460
#extension GL_GOOGLE_include_directive : require

// From 8-bit pictures to a network's input. It only adds and multiplies, so when it rounds to nearest and meets no
// subnormal number it gives the bits of common/preprocess_task.hpp.

#include "tensors.glsl"

#ifdef EXACT
// RoundingModeRTE for 32 bits. Without it a device may round either way.
spirv_execution_mode(capabilities = [4467], 4462, 32);
#endif

struct Plane {
    Address samples;
    int image_stride, row_stride, column_stride;
};

struct Tap {
    int low, high;
    float weight;
};
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Taps { Tap at[]; };

PARAMETERS {
    int tasks;
    Plane planes[3];
    bool is_yuv;
    int x_shift, y_shift;
    int black, luma_gain, red_from_v, blue_from_u, green_from_v, green_from_u;
    Image result;
    Size size;
    int left, top, width, height;
    Address column_taps, row_taps;
    bool blue_first;
    vec3 gains, offsets;
    float fill;
};

int sample_at(Plane plane, Pixel pixel) {
    const int byte =
        pixel.image * plane.image_stride + pixel.row * plane.row_stride + pixel.column * plane.column_stride;
    return exists(plane.samples) ? int(bits_at(plane.samples, uint(byte)) & 0xffu) : 128;
}

vec3 colour(Pixel pixel) {
    const Pixel chroma = is_yuv ? Pixel(pixel.image, pixel.row >> y_shift, pixel.column >> x_shift) : pixel;
    const ivec3 samples =
        ivec3(sample_at(planes[0], pixel), sample_at(planes[1], chroma), sample_at(planes[2], chroma));
    const int u = samples.y - 128, v = samples.z - 128;
    const ivec3 fixed_point = (samples.x - black) * luma_gain +
                              ivec3(red_from_v * v, -green_from_u * u - green_from_v * v, blue_from_u * u);
    return vec3(is_yuv ? clamp(fixed_point + (1 << 15) >> 16, 0, 255) : samples);
}

vec3 interpolated(vec3 low, vec3 high, float weight) {
    precise const vec3 between = low + weight * (high - low);
    return between;
}

vec3 along_row(int image, int row, Tap tap) {
    const vec3 rgb = interpolated(colour(Pixel(image, row, tap.low)), colour(Pixel(image, row, tap.high)), tap.weight);
    precise const float grey = rgb.g + 0.299 * (rgb.r - rgb.g) + 0.114 * (rgb.b - rgb.g);
    return size.channels == 1 ? vec3(grey) : blue_first ? rgb.bgr : rgb;
}

void run(Pixel pixel) {
    const int row = pixel.row - top, column = pixel.column - left;
    vec3 samples = vec3(fill);
    if (uint(row) < uint(height) && uint(column) < uint(width)) {
        const Tap across = Taps(column_taps).at[column], down = Taps(row_taps).at[row];
        samples = interpolated(along_row(pixel.image, down.low, across),
                               along_row(pixel.image, down.high, across), down.weight);
    }
    precise const vec3 values = samples * gains + offsets;
    store_quad(result, pixel, 0, size.channels, encoded(result.data.type, vec4(values, 0)));
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(pixel_at(first + THREAD, size));
        }
    }
}

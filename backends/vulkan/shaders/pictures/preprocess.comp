#version 460
#extension GL_GOOGLE_include_directive : require

// From 8-bit pictures to a network's input. It only adds and multiplies, so when it rounds to nearest and meets no
// subnormal number it gives the bits of reference/pictures/preprocess_task.hpp.

#include "common/tensors.glsl"
#ifdef BYTES
#include "common/byte_stores.glsl"
#endif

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
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer TapWeights { int at[]; };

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
    int resizing;
    Address column_weights, row_weights;
    int column_span, row_span;
};

const int darknet = 0, opencv = 1;

int sample_at(Plane plane, Pixel pixel) {
    const int byte =
        pixel.image * plane.image_stride + pixel.row * plane.row_stride + pixel.column * plane.column_stride;
    return exists(plane.samples) ? int(bits_at(plane.samples, uint(byte)) & 0xffu) : 128;
}

ivec3 colour(Pixel pixel) {
    const Pixel chroma = is_yuv ? Pixel(pixel.image, pixel.row >> y_shift, pixel.column >> x_shift) : pixel;
    const ivec3 samples =
        ivec3(sample_at(planes[0], pixel), sample_at(planes[1], chroma), sample_at(planes[2], chroma));
    const int u = samples.y - 128, v = samples.z - 128;
    const ivec3 fixed_point = (samples.x - black) * luma_gain +
                              ivec3(red_from_v * v, -green_from_u * u - green_from_v * v, blue_from_u * u);
    return is_yuv ? clamp(fixed_point + (1 << 15) >> 16, 0, 255) : samples;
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

ivec3 opencv_across(int image, int line, int column) {
    const Tap tap = Taps(column_taps).at[column];
    TapWeights weights = TapWeights(column_weights);
    return colour(Pixel(image, line, tap.low)) * weights.at[2 * column] +
           colour(Pixel(image, line, tap.high)) * weights.at[2 * column + 1] >> 4;
}

ivec3 as_opencv(int image, int row, int column) {
    const Tap down = Taps(row_taps).at[row];
    TapWeights weights = TapWeights(row_weights);
    return (opencv_across(image, down.low, column) * weights.at[2 * row] >> 16) +
           (opencv_across(image, down.high, column) * weights.at[2 * row + 1] >> 16) + 2 >> 2;
}

ivec3 pillow_rounded(ivec3 sum) { return clamp(sum + (1 << 21) >> 22, 0, 255); }

ivec3 as_pillow(int image, int row, int column) {
    const Tap across = Taps(column_taps).at[column], down = Taps(row_taps).at[row];
    ivec3 sum = ivec3(0);
    for (int line = down.low; line <= down.high; ++line) {
        ivec3 along = ivec3(0);
        for (int index = across.low; index <= across.high; ++index) {
            along += colour(Pixel(image, line, index)) *
                     TapWeights(column_weights).at[column * column_span + index - across.low];
        }
        sum += pillow_rounded(along) * TapWeights(row_weights).at[row * row_span + line - down.low];
    }
    return pillow_rounded(sum);
}

vec3 resized(int image, int row, int column) {
    if (resizing == darknet) {
        const Tap across = Taps(column_taps).at[column], down = Taps(row_taps).at[row];
        return interpolated(along_row(image, down.low, across), along_row(image, down.high, across), down.weight);
    }
    const ivec3 rgb = resizing == opencv ? as_opencv(image, row, column) : as_pillow(image, row, column);
    const int grey = 19595 * rgb.r + 38470 * rgb.g + 7471 * rgb.b + (1 << 15) >> 16;
    return size.channels == 1 ? vec3(grey) : vec3(blue_first ? rgb.bgr : rgb);
}

void run(Pixel pixel) {
    const int row = pixel.row - top, column = pixel.column - left;
    const bool inside = uint(row) < uint(height) && uint(column) < uint(width);
    const vec3 samples = inside ? resized(pixel.image, row, column) : vec3(fill);
#ifdef BYTES
    [[unroll]] for (int channel = 0; channel < 3; ++channel) {
        if (channel < size.channels) {
            store_byte(result.data.address, offset_of(result, pixel, channel), uint(roundEven(samples[channel])));
        }
    }
#else
    precise const vec3 values = samples * gains + offsets;
    store_quad(result, pixel, 0, size.channels, encoded(result.data.type, vec4(values, 0)));
#endif
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(pixel_at(first + THREAD, size));
        }
    }
}

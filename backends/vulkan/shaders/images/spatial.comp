#version 460
#extension GL_GOOGLE_include_directive : require

// Pooling, resampling, shuffling and concatenation. See reference/images/pixel_formulas.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"

const int pooling = 0, resampling = 1, shuffling = 2, joining = 3;
layout(constant_id = 0) const int op = pooling;

struct Sampling {
    Address indices, weights;
    int taps;
};

// These parameters are common. Each op declares its own block for the ones that follow.
PARAMETERS {
    Target target;
    int lanes;
};
const int own_offset = 76;

layout(binding = 0, scalar) uniform Pool {
    layout(offset = own_offset) Image image;
    Window window;
    bool takes_maximum, counts_padding;
} pool;

layout(binding = 0, scalar) uniform Resample {
    layout(offset = own_offset) Image image;
    Sampling rows, columns;
    float fill;
} resample;

layout(binding = 0, scalar) uniform Shuffle {
    layout(offset = own_offset) Image image;
    Address offsets; // 64-bit integers.
    int input_block, output_block;
} shuffle;

layout(binding = 0, scalar) uniform Join { layout(offset = own_offset) Part parts[64]; } join;

// The first tap at or past `low`, and the first at or past `high`.
ivec2 taps_within(Axis axis, int index, int low, int high) {
    const ivec2 distances = max(ivec2(low, high) - tap_position(axis, index, 0), 0);
    return min((distances + axis.dilation - 1) / axis.dilation, axis.taps);
}

float counted(Axis axis, int index) {
    const ivec2 taps = pool.counts_padding ? taps_within(axis, index, -axis.padding, axis.inputs + axis.padding_after)
                                           : taps_within(axis, index, 0, axis.inputs);
    return taps.y - taps.x;
}

vec4 pool_both(vec4 a, vec4 b) { return pool.takes_maximum ? combined(maximum, a, b) : a + b; }

vec4 pooled(Pixel pixel, int channel, int count) {
    const Window window = pool.window;
    const ivec2 rows = taps_within(window.rows, pixel.row, 0, window.rows.inputs);
    const ivec2 columns = taps_within(window.columns, pixel.column, 0, window.columns.inputs);
    const vec4 start = vec4(pool.takes_maximum ? -INFINITY : 0);
    vec4 result = start;
    for (int ky = rows.x; ky < rows.y; ++ky) {
        vec4 row = start;
        for (int kx = columns.x; kx < columns.y; ++kx) {
            row = pool_both(row, load_quad(pool.image, tap_pixel(window, pixel, ky, kx), channel, count));
        }
        result = pool_both(result, row);
    }
    const float cells = max(counted(window.rows, pixel.row) * counted(window.columns, pixel.column), 1);
    return pool.takes_maximum ? result : combined(divide, result, vec4(cells));
}

float weight_of(Sampling axis, int entry) { return exists(axis.weights) ? Floats(axis.weights).at[entry] : 1; }

vec4 resampled(Pixel pixel, int channel, int count) {
    const Sampling rows = resample.rows, columns = resample.columns;
    const bool copies = !exists(rows.weights) && !exists(columns.weights);
    vec4 result = vec4(0), cell = result;
    for (int y = pixel.row * rows.taps; y < (pixel.row + 1) * rows.taps; ++y) {
        vec4 row = vec4(0);
        for (int x = pixel.column * columns.taps; x < (pixel.column + 1) * columns.taps; ++x) {
            const Pixel source = Pixel(pixel.image, Ints(rows.indices).at[y], Ints(columns.indices).at[x]);
            cell = min(source.row, source.column) < 0 ? vec4(resample.fill)
                                                      : load_quad(resample.image, source, channel, count);
            row = fma(cell, vec4(weight_of(columns, x)), row);
        }
        result = fma(row, vec4(weight_of(rows, y)), result);
    }
    return copies ? cell : result;
}

float shuffled(Pixel pixel, int channel) {
    const ivec2 block = ivec2(pixel.row, pixel.column) / shuffle.output_block;
    const ivec2 within = ivec2(pixel.row, pixel.column) - block * shuffle.output_block;
    const Pixel corner = Pixel(pixel.image, block.x * shuffle.input_block, block.y * shuffle.input_block);
    const int source = (within.x * shuffle.output_block + within.y) * target.size.channels + channel;
    return load(shuffle.image.data, offset_of(shuffle.image, corner, 0) + Ints(shuffle.offsets).at[2 * source]);
}

float joined(Pixel pixel, int channel) {
    int index = 0;
    while (channel >= join.parts[index].end) {
        ++index;
    }
    return load(join.parts[index].image, pixel, channel - join.parts[index].first);
}

vec4 formula(Pixel pixel, int channel, int count) {
    if (op == pooling) {
        return pooled(pixel, channel, count);
    }
    if (op == resampling) {
        return resampled(pixel, channel, count);
    }
    vec4 values;
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        const int each = channel + min(lane, count - 1);
        values[lane] = op == shuffling ? shuffled(pixel, each) : joined(pixel, each);
    }
    return values;
}

#include "sparse/pixel_driver.glsl"

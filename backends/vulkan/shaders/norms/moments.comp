#version 460
#extension GL_GOOGLE_include_directive : require

// The tasks that find a norm's statistics, as in reference/norms/norm_tasks.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"

layout(constant_id = 0) const int op = 0;
const int pixel_op = 0, block_op = 1;

struct Moments {
    Data means, spreads;
};

PARAMETERS {
    int tasks;
    Moments result;
    float epsilon;
    Image image;
    Size size;
    bool subtracts_mean;
    int parts; // A channel's blocks, or the lines that are merged.
    Moments source;
    int inner, part_values, values, copies;
};

float scale_of(float squares, float count) { return quotient(1, root(quotient(squares, count) + epsilon)); }

vec4 channel_sums(Pixel pixel, float mean, bool squares) {
    vec4 sums = vec4(0);
    for (int channel = 0; channel < size.channels; channel += 4) {
        const vec4 x = load_quad(image, pixel, channel, min(size.channels - channel, 4)) - mean;
        sums += mix(vec4(0), squares ? x * x : x, lanes_within(channel, 0, size.channels));
    }
    return sums;
}

float total(vec4 sums) { return (sums.x + sums.z) + (sums.y + sums.w); }

void pixel_moments(int task) {
    const Pixel pixel = pixel_at(task, size);
    const float mean = subtracts_mean ? quotient(total(channel_sums(pixel, 0, false)), size.channels) : 0;
    store(result.means, task, mean);
    store(result.spreads, task, scale_of(total(channel_sums(pixel, mean, true)), size.channels));
}

// The moments of four channels.
void block_moments(int line, int channel) {
    const int block = 256, plane = size.height * size.width, first = modulo(line, parts) * block;
    const int start = line / parts * plane + first, pixels = min(plane - first, block);
    const int count = min(size.channels - channel, 4);
    vec4 means = vec4(0), squares = vec4(0);
    for (int step = 0; step < pixels; ++step) {
        means += load_quad(image, pixel_at(start + step, size), channel, count);
    }
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        means[lane] = quotient(means[lane], pixels);
    }
    for (int step = 0; step < pixels; ++step) {
        const vec4 difference = load_quad(image, pixel_at(start + step, size), channel, count) - means;
        squares += difference * difference;
    }
    for (int lane = 0; lane < count; ++lane) {
        store(result.means, line * size.channels + channel + lane, means[lane]);
        store(result.spreads, line * size.channels + channel + lane, squares[lane]);
    }
}

float values_in(int part) { return part + 1 < parts ? part_values : values - (parts - 1) * part_values; }

void merge_moments(int task) {
    const int first = task / inner * parts * inner + modulo(task, inner);
    const float origin = load(source.means, first);
    float sum = 0, squares = 0;
    for (int part = 0; part < parts; ++part) {
        sum += (load(source.means, first + part * inner) - origin) * values_in(part);
    }
    const float mean = origin + quotient(sum, values);
    for (int part = 0; part < parts; ++part) {
        const float shift = load(source.means, first + part * inner) - mean;
        squares += shift * shift * values_in(part) + load(source.spreads, first + part * inner);
    }
    for (int copy = 0, all = max(copies, 1); copy < all; ++copy) {
        store(result.means, task * all + copy, mean);
        store(result.spreads, task * all + copy, copies > 0 ? scale_of(squares, values) : squares);
    }
}

void run(int task) {
    if (op == pixel_op) {
        pixel_moments(task);
    } else if (op == block_op) {
        const int quads = divide_up(size.channels, 4);
        block_moments(task / quads, modulo(task, quads) * 4);
    } else {
        merge_moments(task);
    }
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(first + THREAD);
        }
    }
}

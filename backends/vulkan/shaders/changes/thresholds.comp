#version 460
#extension GL_GOOGLE_include_directive : require

// UpdateThresholds: a group takes one image of one layer. See reference/changes/threshold_formula.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"

const int samples = 8192, partial_sums = 256, period = 32;
const int rounds = samples / partial_sums;
const int threshold = 0, rms = 1, largest = 2, runs = 3, peak_number = 4, peak = 5, fields = 6;

struct Table {
    Address data;
    int field_stride, row_stride;
};

struct Layer {
    Image image;
    Size size;
    int sample_step, first_row, stream_images;
};

PARAMETERS {
    Table commands, shares, before, after;
    Layer layers[128];
};

shared bool measures;
shared float partials[threads];
shared int peak_bits, peak_index, finite_count;

float entry(Table table, int row, int field) {
    return Floats(table.data).at[field * table.field_stride + row * table.row_stride];
}

int whole_below(float value, int end) { return value >= 0 && value < end ? int(value) : 0; }

// A sample's row, column and channel.
ivec3 place_of(Layer layer, int number) {
    // number * sample_step % elements, a bit at a time, since the product needs more than 32.
    const uint elements = layer.size.channels * layer.size.height * layer.size.width;
    const uint sample_step = uint(layer.sample_step) % elements;
    uint element = 0;
    [[dont_unroll]] for (int bit = samples / 2; bit > 0; bit >>= 1) {
        element = 2 * element + ((number & bit) != 0 ? sample_step : 0);
        element -= element >= 2 * elements ? 2 * elements : element >= elements ? elements : 0;
    }
    const Pixel pixel = pixel_at(int(element) / layer.size.channels, layer.size);
    return ivec3(pixel.row, pixel.column, modulo(int(element), layer.size.channels));
}

// The sum of two places, which wraps around at the image's end.
ivec3 advanced(Size size, ivec3 place, ivec3 by) {
    place += by;
    place.yz += place.z >= size.channels ? ivec2(1, -size.channels) : ivec2(0);
    place.xy += place.y >= size.width ? ivec2(1, -size.width) : ivec2(0);
    place.x -= place.x >= size.height ? size.height : 0;
    return place;
}

float magnitude_at(Layer layer, int image, ivec3 place) {
    return abs(load(layer.image, Pixel(image, place.x, place.y), place.z));
}

// The order of the indices breaks ties for the largest sample.
int number_of(int index) { return index / rounds + (index & rounds - 1) * partial_sums; }

// Dividing the samples by a power of two near the largest keeps their squares within float32.
int exponent_of(float highest) { return clamp(floatBitsToInt(highest) >> 23, 1, 253); }

float rescaled(float squares, float highest, float new_highest) {
    const int doublings = 2 * (exponent_of(new_highest) - exponent_of(highest));
    return doublings > 100 ? 0 : squares * intBitsToFloat(127 - doublings << 23);
}

// Returns the RMS, and the largest sample's number and magnitude.
vec3 measure(Layer layer, int image) {
    const int own_samples = samples / threads, together = 8;
    const ivec3 round_step = place_of(layer, partial_sums);
    ivec3 place;
    float highest = 0, squares = 0;
    int highest_index = 0, finite = 0;
    [[dont_unroll]] for (int first = THREAD * own_samples; first < (THREAD + 1) * own_samples; first += together) {
        if ((first & rounds - 1) == 0) {
            place = place_of(layer, number_of(first));
        }
        float values[together];
        [[unroll]] for (int at = 0; at < together; ++at) {
            values[at] = magnitude_at(layer, image, place);
            place = advanced(layer.size, place, round_step);
        }
        const float before_these = highest;
        [[unroll]] for (int at = 0; at < together; ++at) {
            finite += int(is_finite(values[at]));
            values[at] = is_finite(values[at]) ? values[at] : 0;
            if (values[at] > highest) {
                highest = values[at];
                highest_index = first + at;
            }
        }
        squares = rescaled(squares, before_these, highest);
        [[unroll]] for (int at = 0; at < together; ++at) {
            const float value = values[at] * intBitsToFloat(254 - exponent_of(highest) << 23);
            squares += value * value;
        }
    }
    atomicMax(peak_bits, floatBitsToInt(highest));
    atomicAdd(finite_count, finite);
    barrier();
    const float peak_value = intBitsToFloat(peak_bits);
    if (floatBitsToInt(highest) == peak_bits) {
        atomicMin(peak_index, highest_index);
    }
    partials[THREAD] = rescaled(squares, highest, peak_value);
    [[dont_unroll]] for (int apart = threads / 2; apart > 0; apart >>= 1) {
        barrier();
        if (THREAD < apart) {
            partials[THREAD] += partials[THREAD + apart];
        }
    }
    barrier();
    return vec3(root(quotient(partials[0], max(finite_count, 1))) * intBitsToFloat(exponent_of(peak_value) << 23),
                number_of(peak_index), peak_value);
}

void update(Layer layer, int image) {
    const int row = layer.first_row + image;
    const float command = entry(commands, image / layer.stream_images, 0), share = entry(shares, row, 0);
    float state[fields];
    [[unroll]] for (int field = 0; field < fields; ++field) {
        state[field] = command < 0 ? 0 : entry(before, row, field);
    }
    const int age = whole_below(state[runs], 2 * period);
    if (THREAD == 0) {
        peak_bits = finite_count = 0;
        peak_index = samples;
        measures = command == 0 && share > 0 &&
                   ((age % 4 == 0 && (age & age - 1) == 0) ||
                    4 * magnitude_at(layer, image, place_of(layer, whole_below(state[peak_number], samples))) <
                        state[peak]);
    }
    barrier();
    if (measures) {
        const vec3 found = measure(layer, image);
        state[rms] = found.x;
        state[peak_number] = found.y;
        state[peak] = found.z;
    }
    barrier();
    if (command != 0) {
        state[threshold] = command < 0 ? -1 : INFINITY;
    } else if (share < 0) {
        state[threshold] = -1;
        state[largest] = 0;
    } else {
        const float wanted = share == 0 ? 0 : share * state[rms];
        const bool refreshes = 2 * wanted < state[largest];
        state[threshold] = refreshes ? -1 : wanted;
        state[largest] = refreshes ? 0 : max(state[largest], wanted);
        state[runs] = share == 0 ? 0 : age + 1 == 2 * period ? period : age + 1;
    }
    if (THREAD == 0) {
        [[unroll]] for (int field = 0; field < fields; ++field) {
            Floats(after.data).at[field * after.field_stride + row * after.row_stride] = state[field];
        }
    }
}

void main() {
    const Layer layer = layers[gl_WorkGroupID.y];
    FOR_TURNS(image, 1, layer.size.images) {
        update(layer, image);
    }
}

#version 460
#extension GL_GOOGLE_include_directive : require

// UpdateThresholds: a group takes one image of one layer. See reference/changes/threshold_formula.hpp.

#include "common/tensors.glsl"
#include "common/functions.glsl"

const int samples = 8192, partial_sums = 256, period = 32;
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
    Layer layers[64];
};

shared bool measures;
shared float partials[threads];
shared int numbers[threads], counts[threads];

float entry(Table table, int row, int field) {
    return Floats(table.data).at[field * table.field_stride + row * table.row_stride];
}

int whole_below(float value, int end) { return value >= 0 && value < end ? int(value) : 0; }

float magnitude_of(Layer layer, int image, int number) {
    // number * sample_step % elements, a bit at a time, since the product needs more than 32.
    const uint elements = layer.size.channels * layer.size.height * layer.size.width;
    uint element = 0;
    [[unroll]] for (int bit = samples / 2; bit > 0; bit >>= 1) {
        element = (2 * element + ((number & bit) != 0 ? layer.sample_step : 0)) % elements;
    }
    Pixel pixel = pixel_at(int(element) / layer.size.channels, layer.size);
    pixel.image = image;
    return abs(load(layer.image, pixel, modulo(int(element), layer.size.channels)));
}

// The thread's samples. Their order breaks ties for the largest one.
int number_of(int index) {
    const int rounds = samples / partial_sums;
    return THREAD * (partial_sums / threads) + index / rounds + modulo(index, rounds) * partial_sums;
}

// Returns the RMS, and the largest sample's index and magnitude. Dividing by that keeps the squares within float32.
vec3 measure(Layer layer, int image) {
    float highest = 0;
    int highest_number = 0, finite = 0;
    for (int index = 0; index < samples / threads; ++index) {
        const float value = magnitude_of(layer, image, number_of(index));
        if (is_finite(value) && value > highest) {
            highest = value;
            highest_number = number_of(index);
        }
        finite += int(is_finite(value));
    }
    partials[THREAD] = highest;
    numbers[THREAD] = highest_number;
    counts[THREAD] = finite;
    barrier();
    highest = 0;
    highest_number = finite = 0;
    for (int other = 0; other < threads; ++other) {
        if (partials[other] > highest) {
            highest = partials[other];
            highest_number = numbers[other];
        }
        finite += counts[other];
    }
    barrier();
    const int exponent = clamp(floatBitsToInt(highest) >> 23, 1, 253);
    float squares = 0;
    for (int index = 0; index < samples / threads; ++index) {
        const float value = magnitude_of(layer, image, number_of(index)) * intBitsToFloat(254 - exponent << 23);
        squares += is_finite(value) ? value * value : 0;
    }
    partials[THREAD] = squares;
    barrier();
    squares = 0;
    for (int other = 0; other < threads; ++other) {
        squares += partials[other];
    }
    return vec3(root(quotient(squares, max(finite, 1))) * intBitsToFloat(exponent << 23), highest_number, highest);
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
        measures = command == 0 && share > 0 &&
                   ((age % 4 == 0 && (age & age - 1) == 0) ||
                    4 * magnitude_of(layer, image, whole_below(state[peak_number], samples)) < state[peak]);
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

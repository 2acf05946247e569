#version 460
#extension GL_GOOGLE_include_directive : require

// Weighted sums of prototypes, as in reference/detection/mask_logits_task.hpp.

#include "common/tensors.glsl"

const int side = 8;

PARAMETERS {
    int tasks;
    Image prototypes;
    Size size;
    Address tiles;
    int tile_stride, field_stride;
    Data logits;
    ivec3 logit_strides;
};

float field(int tile, int index) { return Floats(tiles).at[tile * tile_stride + index * field_stride]; }
int within(float place, int count) { return !is_nan(place) && place > 0 ? int(min(place, count - 1)) : 0; }

void run(int task) {
    const int tile = task / side / side, y = modulo(task / side, side), x = modulo(task, side);
    const Pixel pixel = Pixel(within(field(tile, 0), size.images), within(field(tile, 1) + y, size.height),
                              within(field(tile, 2) + x, size.width));
    float sum = 0;
    for (int channel = 0; channel < size.channels; ++channel) {
        sum += field(tile, 3 + channel) * load(prototypes.data, offset_of(prototypes, pixel, channel));
    }
    store(logits, tile * logit_strides.x + y * logit_strides.y + x * logit_strides.z, sum);
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            run(first + THREAD);
        }
    }
}

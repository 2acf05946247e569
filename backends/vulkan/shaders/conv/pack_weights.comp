#version 460
#extension GL_GOOGLE_include_directive : require

// Packs a weight as [groups, blocks of filters, terms, filters of a block].

#include "common/tensors.glsl"

PARAMETERS {
    int tasks;
    Data result;
    Address terms; // Each is an input channel and a tap. The channel is negative in the padding.
    Image weight;
    int type, depth, block_filters, group_blocks, group_filters, column_taps;
};

float packed_value(int index) {
    const int row = index / block_filters, block = row / depth, group = block / group_blocks;
    const int in_group = (block - group * group_blocks) * block_filters + index - row * block_filters;
    const ivec2 term = ivec2(Pairs(terms).at[row - block * depth]);
    if (term.x < 0 || in_group >= group_filters) {
        return 0;
    }
    const Pixel tap = Pixel(group * group_filters + in_group, term.y / column_taps, modulo(term.y, column_taps));
    return decoded(type, encoded(type, load(weight, tap, term.x)));
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            store(result, first + THREAD, packed_value(first + THREAD));
        }
    }
}

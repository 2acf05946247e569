#version 460
#extension GL_GOOGLE_include_directive : require

// Packs a weight for tiles.comp, as float32 [groups, blocks of filters, depth, filters of a block].

#include "common/tensors.glsl"
#include "conv/depth.glsl"

PARAMETERS {
    int tasks;
    Address result, terms;
    Image weight;
    int type, depth, block_filters, group_blocks, group_filters, column_taps;
};

float packed_value(int index) {
    const int row = index / block_filters, block = row / depth, k = row - block * depth, group = block / group_blocks;
    const int in_group = (block - group * group_blocks) * block_filters + index - row * block_filters;
    const Term term = term_at(terms, k >> 2);
    if ((k & 3) >= term.count || in_group >= group_filters) {
        return 0;
    }
    const Pixel tap = Pixel(group * group_filters + in_group, term.tap / column_taps, modulo(term.tap, column_taps));
    return decoded(type, encoded(type, load(weight, tap, weight_channel(terms, k >> 2) + (k & 3))));
}

void main() {
    FOR_TURNS(first, threads, tasks) {
        if (first + THREAD < tasks) {
            Floats(result).at[first + THREAD] = packed_value(first + THREAD);
        }
    }
}

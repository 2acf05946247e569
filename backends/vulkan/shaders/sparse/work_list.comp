#version 460
#extension GL_GOOGLE_include_directive : require

// Grows the inputs' masks into a list of the output's dirty pixels, and sizes the dispatch that computes them. A thread
// takes a word of the output's mask. Threads run down strips of rows, so that neighbours in the list share windows.

#include "common/tensors.glsl"
#include "sparse/reach.glsl"
#include "sparse/target.glsl"

const int strip_rows = 8;
const uint most_groups = 65535;

PARAMETERS {
    Size size;
    Address dirty, list, marks, thresholds, recomputed;
    bool continues;     // Adds to what `dirty` holds.
    bool is_last;       // Otherwise it only writes `dirty`.
    bool publishes_all; // Every dirty pixel is marked at once.
    int group_pixels, source_count;
    Source sources[64];
};

shared int counts[threads];
shared int total, start;

uint dirty_bits(int image, int row, int word) {
    const int index = (image * size.height + row) * divide_up(size.width, 32) + word;
    const bool refreshes = Floats(thresholds).at[image] < 0;
    uint bits = refreshes ? ~0u >> max(word * 32 + 32 - size.width, 0) : continues ? Words(dirty).at[index] : 0;
    for (int source = 0; !refreshes && source < source_count; ++source) {
        bits |= reached(sources[source], image, row, word);
    }
    Words(is_last ? marks : dirty).at[index] = !is_last || publishes_all ? bits : 0;
    return is_last ? bits : 0;
}

void reserve(int image) {
    start = atomicAdd(work.pixels, total);
    atomicMax(work.groups_x, min(uint(divide_up(start + total, group_pixels)), most_groups));
    carry_recomputed(recomputed, image, total, add_recomputed(recomputed, image, total));
}

void main() {
    const int row_words = divide_up(size.width, 32);
    const int image_turns = divide_up(divide_up(size.height, strip_rows) * strip_rows * row_words, threads);
    FOR_TURNS(turn, 1, size.images * image_turns) {
        const int image = turn / image_turns, place = (turn - image * image_turns) * threads + THREAD;
        const int strip = place / strip_rows / row_words, word = place / strip_rows - strip * row_words;
        const int row = strip * strip_rows + modulo(place, strip_rows);
        if (THREAD == 0) {
            total = 0;
        }
        barrier();
        uint bits = row < size.height ? dirty_bits(image, row, word) : 0;
        counts[THREAD] = bitCount(bits);
        if (bits != 0) {
            atomicAdd(total, bitCount(bits));
        }
        barrier();
        if (THREAD == 0 && total > 0) {
            reserve(image);
        }
        barrier();
        if (bits != 0) {
            int slot = start;
            for (int other = 0; other < THREAD; ++other) {
                slot += counts[other];
            }
            for (; bits != 0; bits &= bits - 1) {
                Ints(list).at[slot++] = (image * size.height + row) * size.width + word * 32 + findLSB(bits);
            }
        }
    }
}

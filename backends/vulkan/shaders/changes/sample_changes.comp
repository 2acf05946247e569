#version 460
#extension GL_GOOGLE_include_directive : require

// DetectChanges on 8-bit samples in rows without gaps. A thread takes a word of the mask. The first pass finds the
// pixels that differ, and the second grows them and publishes.

#include "common/tensors.glsl"
#include "common/byte_stores.glsl"
#include "changes/bytes.glsl"
#include "sparse/reach.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const int channels = 3;

PARAMETERS {
    bool publishes;
    Size size;
    Image frame, published;
    Address given, marks, thresholds, recomputed;
    Source differing;
};

shared int total;

// Four pixels, or those that are left in the row.
uvec3 load_pixels(Image image, Pixel first, int column) {
    first.column = min(first.column + column, size.width - 1);
    return load_bytes(image.data.address, offset_of(image, first, 0), min(size.width - first.column, 4) * channels);
}

uint moved_pixels(Pixel first, int limit) {
    uint bits = 0;
    [[unroll]] for (int column = 0; column < 32; column += 4) {
        const uvec3 fresh = load_pixels(frame, first, column), old = load_pixels(published, first, column);
        [[unroll]] for (int at = 0; at < 4 * channels; ++at) {
            bits |= uint(abs(byte_in(fresh, at) - byte_in(old, at)) > limit) << column + at / channels;
        }
    }
    return bits;
}

void copy_pixels(Pixel first, uint bits) {
    uvec3 fresh[8];
    [[unroll]] for (int quad = 0; quad < 8; ++quad) {
        fresh[quad] = load_pixels(frame, first, 4 * quad);
    }
    const Address address = published.data.address;
    const int start = offset_of(published, first, 0);
    const bool is_aligned = (address.x + start & 3u) == 0;
    [[unroll]] for (int quad = 0; quad < 8; ++quad) {
        const uint own = bits >> 4 * quad & 15u;
        const int offset = start + 4 * quad * channels;
        if (own == 15 && is_aligned) {
            [[unroll]] for (int word = 0; word < channels; ++word) {
                Words(Address(address.x & ~3u, address.y)).at[(offset + 3 >> 2) + word] = fresh[quad][word];
            }
        } else if (own != 0) {
            [[unroll]] for (int at = 0; at < 4 * channels; ++at) {
                if ((own >> at / channels & 1u) != 0) {
                    store_byte(address, offset + at, byte_in(fresh[quad], at));
                }
            }
        }
    }
}

void run(Pixel first, int word) {
    const float threshold = Floats(thresholds).at[first.image];
    const uint inside = ~0u >> max(first.column + 32 - size.width, 0);
    if (!publishes) {
        const bool compares = threshold >= 0 && threshold < 255;
        Words(differing.mask).at[word] = (exists(given) ? Words(given).at[word] : 0) |
                                         (compares ? moved_pixels(first, int(threshold)) & inside : 0);
        return;
    }
    const uint bits = threshold < 0 ? inside : reached(differing, first.image, first.row, first.column >> 5);
    Words(marks).at[word] = bits;
    if (bits != 0) {
        atomicAdd(total, bitCount(bits));
        copy_pixels(first, bits);
    }
}

void main() {
    const int row_words = divide_up(size.width, 32), image_words = size.height * row_words;
    const int image_turns = divide_up(image_words, threads);
    FOR_TURNS(turn, 1, size.images * image_turns) {
        const int image = turn / image_turns, word = (turn - image * image_turns) * threads + THREAD;
        if (THREAD == 0) {
            total = 0;
        }
        barrier();
        if (word < image_words) {
            run(Pixel(image, word / row_words, 32 * modulo(word, row_words)), image * image_words + word);
        }
        barrier();
        if (THREAD == 0 && total > 0) {
            carry_recomputed(recomputed, image, total, add_recomputed(recomputed, image, total));
        }
    }
}

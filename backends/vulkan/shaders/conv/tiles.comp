#version 460
#extension GL_GOOGLE_include_directive : require

// Convolution as an implicit matrix product, dense or sparse. A group takes a tile of pixels by a block of filters. In
// each step it gathers a few terms of the sum in shared memory, while the MMA policy multiplies the previous step's.

#include "common/matrices.glsl"
#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "deform/samples.glsl"
#include "sparse/target.glsl"

layout(constant_id = 0) const bool is_deformable = false;
layout(constant_id = 1) const int tile_pixels = 128;
layout(constant_id = 2) const int tile_quads = 8;
layout(constant_id = 3) const int image_type = float32;

#ifdef MATRICES
#include "conv/matrix_policy.glsl"
#else
#include "conv/fma_policy.glsl"
#endif

// Up to four input channels at one tap. The terms that pad the sum have a count of zero.
struct Term {
    int part, channel, count; // `channel` is relative to the joined image `part`, or to the group.
    int tap;
};

PARAMETERS {
    Target target;
    Window window;
    Address terms, packed_weights;
    int steps, group_inputs, group_filters, group_blocks;
    Image bias;
    Epilogue epilogue;
    SampleField field;
    Part parts[64];
};

// In each step a thread gathers one quad of channels for several pixels.
const int gather_lanes = threads / step_quads;
const int gathers = tile_pixels / gather_lanes;
const int step_weights = 4 * step_quads * tile_quads;
const int weight_gathers = (step_weights + threads - 1) / threads;

shared ivec4 places[tile_pixels];
shared uint moved_steps[tile_pixels];

// The next term is read a step early, so that the loads of the inputs need not wait for it.
Term term, next_term;
uvec4 fetched[gathers], fetched_weights[weight_gathers];

Pixel pixel_in(int slot) {
    const ivec4 place = places[slot];
    return Pixel(place.x, place.y, place.z);
}

Term own_term(int step) {
    const ivec4 words = ivec4(Quads(terms).at[min(step, steps - 1) * step_quads + modulo(THREAD, step_quads)]);
    return Term(words.x, words.y, words.z, words.w);
}

// Starts the loads of a step. Inputs that are not aligned quads are loaded later, in `stage`.
void fetch(int step) {
    const int block = int(gl_WorkGroupID.y);
    [[unroll]] for (int i = 0; i < weight_gathers; ++i) {
        const int index = min(THREAD + i * threads, step_weights - 1);
        fetched_weights[i] = Quads(packed_weights).at[(block * steps + step) * step_weights + index];
    }
    term = next_term;
    next_term = own_term(step + 1);
    term.channel += block / group_blocks * group_inputs;
    const Image image = parts[term.part].image;
    if (is_deformable || !image.aligned) {
        return;
    }
    const int ky = term.tap / window.columns.taps, kx = term.tap - ky * window.columns.taps;
    [[unroll]] for (int i = 0; i < gathers; ++i) {
        const Pixel source = tap_pixel(window, pixel_in(THREAD / step_quads + i * gather_lanes), ky, kx);
        const int quad = offset_of(image, source, term.channel) >> 2;
        fetched[i] = uvec4(0);
        if (is_inside(window, source)) {
            if (image_type == float32) {
                fetched[i] = Quads(image.data.address).at[quad];
            } else {
                fetched[i].xy = Pairs(image.data.address).at[quad];
            }
        }
    }
}

vec4 gathered(Image image, Pixel pixel) {
    if (is_deformable) {
        const Corners corners = locate(field, window, pixel, term.channel / field.group_channels, term.tap);
        return sample_quad(image, corners, term.channel, term.count);
    }
    const int ky = term.tap / window.columns.taps, kx = term.tap - ky * window.columns.taps;
    const Pixel source = tap_pixel(window, pixel, ky, kx);
    image.aligned = false;
    return is_inside(window, source) ? load_quad(image, source, term.channel, term.count) : vec4(0);
}

void stage() {
    [[unroll]] for (int i = 0; i < weight_gathers; ++i) {
        if (THREAD + i * threads < step_weights) {
            stage_weights(THREAD + i * threads, fetched_weights[i]);
        }
    }
    const int quad = modulo(THREAD, step_quads);
    if (!is_deformable && parts[term.part].image.aligned) {
        [[unroll]] for (int i = 0; i < gathers; ++i) {
            stage_fetched(THREAD / step_quads + i * gather_lanes, quad, image_type, fetched[i], term.count);
        }
        return;
    }
    [[dont_unroll]] for (int slot = THREAD / step_quads; slot < tile_pixels; slot += gather_lanes) {
        const vec4 values = term.count > 0 ? gathered(parts[term.part].image, pixel_in(slot)) : vec4(0);
        stage_input(slot, quad, mix(vec4(0), values, lanes_within(0, 0, term.count)));
    }
}

// Finishes the sums in `results`, which are those of the slots from `first` up to `end`.
void publish(int first, int end) {
    const int block = int(gl_WorkGroupID.y), group = block / group_blocks, quad = modulo(THREAD, tile_quads);
    const int in_group = ((block - group * group_blocks) * tile_quads + quad) * 4;
    const int channel = group * group_filters + in_group, count = min(group_filters - in_group, 4);
    const int own_first = count > 0 ? first + THREAD / tile_quads : end;
    const vec4 added = count > 0 ? load_bias(bias, channel, count) : vec4(0);
    const bool compares = exists(target.thresholds);
    [[dont_unroll]] for (int slot = own_first; slot < end; slot += threads / tile_quads) {
        const int index = (slot - first) * tile_quads + quad;
        const Pixel pixel = pixel_in(slot);
        const uvec4 bits =
            encoded(image_type, finished(uintBitsToFloat(results[index]) + added, epilogue, pixel, channel, count));
        results[index] = bits;
        if (compares) {
            atomicAdd(moved_steps[slot], steps_moved(target, pixel, channel, count, bits));
        }
    }
    barrier();
    const uint limit = step_limit(target, min(group_filters - (in_group - quad * 4), tile_quads * 4));
    [[dont_unroll]] for (int slot = own_first; slot < end; slot += threads / tile_quads) {
        if (!compares || moved_steps[slot] > limit) {
            store_quad(target.image, pixel_in(slot), channel, count, results[(slot - first) * tile_quads + quad]);
            if (compares && quad == 0) {
                mark(target, pixel_in(slot));
            }
        }
    }
}

void main() {
    const int total = pixel_count(target);
    FOR_TURNS(first, tile_pixels, total) {
        for (int slot = THREAD; slot < tile_pixels; slot += threads) {
            const Pixel pixel = listed_pixel(target, min(first + slot, total - 1));
            places[slot] = ivec4(pixel.image, pixel.row, pixel.column, 0);
            moved_steps[slot] = 0;
        }
        barrier();
        clear_sums();
        next_term = own_term(0);
        fetch(0);
        [[dont_unroll]] for (int step = 1; step <= steps; ++step) {
            stage();
            barrier();
            if (step < steps) {
                fetch(step);
            }
            multiply_step();
            barrier();
        }
        [[dont_unroll]] for (int slot = 0; slot < tile_pixels; slot += tile_pixels / rounds) {
            hand_over();
            barrier();
            publish(slot, min(slot + tile_pixels / rounds, total - first));
            barrier();
        }
    }
}

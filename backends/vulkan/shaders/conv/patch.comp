#version 460
#extension GL_GOOGLE_include_directive : require

// Convolution of 16-bit images, dense or sparse. A group takes a tile of pixels by a block of filters. In each step it
// brings a few channels of the tile's halo to shared memory once for all taps, with their weights, and multiplies them
// while the next step's loads are under way.
//
// The halo's rows have the same pitch as the tile's slots, so a tap reads the slots' inputs at one distance, and any
// run of slots is a matrix. The slots past a row's last pixel give sums that are dropped. With a stride, the halo has
// a plane for each remainder of the rows and the columns.

#include "common/matrices.glsl"
#define TILED
#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"
#include "sparse/tiling.glsl"

#ifdef MATRICES
// SignedZeroInfNanPreserve and RoundingModeRTE for 16 bits.
spirv_execution_mode(capabilities = [4466], 4461, 16);
spirv_execution_mode(capabilities = [4467], 4462, 16);
#endif

layout(constant_id = 16) const int tile_filters = 32;
layout(constant_id = 17) const int step_octets = 2;
layout(constant_id = 18) const int row_planes = 1;
layout(constant_id = 19) const int column_planes = 1;
layout(constant_id = 20) const int plane_slots = 128;

#ifdef PICTURE
// The loader lays each pixel's whole window out as the channels of one tap.
const int halo_row_taps = 1, halo_column_taps = 1;
#else
const int halo_row_taps = row_taps, halo_column_taps = column_taps;
#endif

// All in units of 16 bytes. Odd pitches avoid bank conflicts. The sums reuse the memory of the halo and the weights.
const int halo_slots = row_planes * column_planes * plane_slots;
const int halo_pitch = step_octets + 1;
const int step_terms = halo_row_taps * halo_column_taps * step_octets * 8;
const int weight_pitch = tile_filters / 8 + 1; // A row for each term: NVIDIA's driver is slow to load the other form.
const int weights_start = halo_slots * halo_pitch;
const int factors_end = weights_start + step_terms * weight_pitch;
#ifdef MATRICES
const int sum_pitch = tile_filters / 4 + 1;
shared uvec4 staged[factors_end > tile_slots * sum_pitch ? factors_end : tile_slots * sum_pitch];
#else
shared uvec4 staged[factors_end];
#endif

struct Source {
    Image image;
    int channels, end_octet, form; // The last as for `InputMask`.
};

PARAMETERS {
    TILE_PARAMETERS;
    Address packed_weights;
    int steps, source_count;
    vec3 gains, offsets;
    Source sources[16];
    MASK_PARAMETERS;
};

#include "sparse/tile_epilogue.glsl"

// Where the first slot's input at a tap lies in `staged`.
int tap_start(int ky, int kx) {
    const uint down = ky * row_dilation, right = kx * column_dilation;
    const uint plane = down % row_stride * column_planes + right % column_stride;
    return int(plane * plane_slots + down / row_stride * tiling.pitch.value + right / column_stride) * halo_pitch;
}

#ifdef PICTURE
#include "pictures/window_loader.glsl"
#else
#include "conv/halo_loader.glsl"
#endif

#ifdef MATRICES
#include "conv/patch_matrix_policy.glsl"
#else
#include "conv/patch_fma_policy.glsl"
#endif

const int step_weights = step_terms * tile_filters / 8;
const int weight_loads = (step_weights + threads - 1) / threads;
uvec4 fetched_weights[weight_loads];

void fetch(int step) {
    const uint first = uint((int(gl_WorkGroupID.y) * steps + step) * step_weights);
    [[unroll]] for (int i = 0; i < weight_loads; ++i) {
        const int index = THREAD + i * threads;
        const bool is_whole = (i + 1) * threads <= step_weights;
        fetched_weights[i] = Quads(packed_weights).at[first + (is_whole ? index : min(index, step_weights - 1))];
    }
    fetch_inputs(step);
}

void stage() {
    [[unroll]] for (int i = 0; i < weight_loads; ++i) {
        const uint index = THREAD + i * threads;
        if ((i + 1) * threads <= step_weights || index < step_weights) {
            staged[weights_start + index + index / (tile_filters / 8)] = fetched_weights[i];
        }
    }
    stage_inputs();
}

void compute_tile() {
    locate_inputs();
    clear_sums();
    [[dont_unroll]] for (int step = 0;; ++step) {
        if (step < steps) {
            fetch(step);
        }
        if (step == 0) {
            prepare_epilogue();
        } else {
            multiply_step();
            barrier();
        }
        if (step == steps) {
            break;
        }
        stage();
        barrier();
    }
    hand_over();
    request_operands();
    barrier();
    publish();
}

#include "sparse/tile_driver.glsl"

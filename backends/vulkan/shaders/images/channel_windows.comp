#version 460
#extension GL_GOOGLE_include_directive : require

// Depthwise convolution and max pooling of 16-bit images, dense or sparse. A thread takes an octet of a few pixels.

#define TILED
#include "common/tensors.glsl"
#include "common/functions.glsl"
#include "sparse/target.glsl"
#include "sparse/tiling.glsl"

layout(constant_id = 16) const bool pools = false;

PARAMETERS {
    TILE_PARAMETERS;
    Image image;
    Address packed_weights; // [taps, octets]
    MASK_PARAMETERS;
};

#include "sparse/tile_epilogue.glsl"

ivec2 places[passes];
mat2x4 sums[passes];

mat2x4 next_sums(int pass) {
    const mat2x4 first = sums[0];
    ROTATE(sums, first)
    return first;
}

// Float16 has no value that float32 holds as a subnormal, so comparisons are exact.
vec4 higher(vec4 a, vec4 b) { return mix(mix(a, b, greaterThan(b, a)), b, isnan(b)); }

ivec2 tap_place(int pass, int ky, int kx) {
    return places[pass] * ivec2(row_stride, column_stride) + ivec2(ky * row_dilation, kx * column_dilation) -
           tiling.padding;
}

// The loads have no branches, so that they overlap. Those outside the image read its edge.
void add_row(int ky) {
    const int octets = target.size.channels + 7 >> 3, channel = min(own_channel(), 8 * octets - 8);
    uvec4 weights[column_taps], values[column_taps * passes];
    [[unroll]] for (int kx = 0; kx < column_taps; ++kx) {
        if (!pools) {
            weights[kx] = Quads(packed_weights).at[uint((ky * column_taps + kx) * octets + (channel >> 3))];
        }
    }
    [[unroll]] for (int index = 0; index < column_taps * passes; ++index) {
        const ivec2 at = clamp(tap_place(index % passes, ky, index / passes), ivec2(0), tiling.inputs - 1);
        const uint offset = element_offset(image, Pixel(corner.image, at.x, at.y), channel);
        values[index] = load_octet(image, offset, target.size.channels - channel);
    }
    [[unroll]] for (int index = 0; index < column_taps * passes; ++index) {
        const int pass = index % passes;
        const bool is_inside = all(lessThan(uvec2(tap_place(pass, ky, index / passes)), uvec2(tiling.inputs)));
        const mat2x4 own = widened(mix(uvec4(pools ? 0xfc00fc00u : 0), values[index], bvec4(is_inside)));
        [[unroll]] for (int quad = 0; quad < 2; ++quad) {
            sums[pass][quad] = pools ? higher(sums[pass][quad], own[quad])
                                     : fma(own[quad], widened(weights[index / passes])[quad], sums[pass][quad]);
        }
    }
}

void compute_tile() {
    prepare_epilogue();
    if (is_sparse) {
        barrier();
    }
    request_operands();
    [[unroll]] for (int pass = 0; pass < passes; ++pass) {
        places[pass] = ivec2(corner.row, corner.column) + place_of(own_slot(pass));
        sums[pass] = mat2x4(vec4(pools ? -INFINITY : 0), vec4(pools ? -INFINITY : 0));
    }
    [[dont_unroll]] for (int ky = 0; own_index(0) < slot_count() && ky < row_taps; ++ky) {
        add_row(ky);
    }
    barrier();
    publish();
}

#include "sparse/tile_driver.glsl"

// What the shaders that run on tile_driver.glsl start with. Their own constants are numbered from 16.

layout(constant_id = 0) const bool is_sparse = false;
layout(constant_id = 1) const int image_type = float16;
layout(constant_id = 2) const int row_taps = 1;
layout(constant_id = 3) const int row_stride = 1;
layout(constant_id = 4) const int row_dilation = 1;
layout(constant_id = 5) const int column_taps = 1;
layout(constant_id = 6) const int column_stride = 1;
layout(constant_id = 7) const int column_dilation = 1;
layout(constant_id = 8) const int activation_kind = identity;
layout(constant_id = 9) const int residual_kind = identity;
// A tile has this many slots, row by row, and each thread finishes an octet (eight channels) of `passes` slots.
layout(constant_id = 10) const int tile_slots = 128;
layout(constant_id = 11) const int passes = 1;
layout(constant_id = 12) const bool has_whole_octets = true;
// The strides always are, but a slice may start anywhere.
layout(constant_id = 13) const bool is_aligned = true;

const int most_rows = 16, most_turn_tiles = 8, turn_rows = most_rows * most_turn_tiles, most_lanes = 16;

// Divides a number under 2^16 / divisor by a multiplication.
struct Divisor {
    int value, inverse;
};
int divided(int number, Divisor divisor) { return number * divisor.inverse >> 16; }

struct Tiling {
    int rows, columns;
    Divisor pitch; // From a row of slots to the next. It is at least `columns`.
    Divisor lanes; // The octets of a block of channels.
    ivec2 down, across; // Each is a count of tiles, and 2^32 - 1 over that.
    int count, turns, turn_tiles;
    ivec2 inputs, padding; // Each is for rows and for columns.
    Address recomputed;
    int mask_count;
};

// An input's mask.
struct InputMask {
    Address words;
    int form; // A byte for each axis, with the binary logarithm of its upsampling; or -1 if no window lies over it.
};

// The parameters start with the first and end with the second.
#define TILE_PARAMETERS Target target; Tiling tiling; Epilogue epilogue; Image bias
#define MASK_PARAMETERS InputMask masks[512]

ivec2 upsampling_shifts(int form) { return ivec2(form & 0xff, form >> 8); }

// An octet of a 16-bit type is one load. Its values are the two columns of a matrix.
vec2 widened(uint bits) {
    return image_type == float16 ? unpackHalf2x16(bits) : uintBitsToFloat(uvec2(bits << 16, bits & 0xffff0000u));
}

mat2x4 widened(uvec4 bits) { return mat2x4(widened(bits.x), widened(bits.y), widened(bits.z), widened(bits.w)); }

uint narrowed(vec2 values) {
#ifdef MATRICES
    return packFloat2x16(f16vec2(values));
#else
    return encoded(image_type, values.x) | encoded(image_type, values.y) << 16;
#endif
}

uvec4 narrowed(mat2x4 values) {
    return uvec4(narrowed(values[0].xy), narrowed(values[0].zw), narrowed(values[1].xy), narrowed(values[1].zw));
}

// The bits of an octet's first `count` values.
uvec4 first_of_octet(int count) {
    const ivec4 left = count - ivec4(0, 2, 4, 6);
    return mix(mix(uvec4(0), uvec4(0xffffu), greaterThan(left, ivec4(0))), uvec4(~0u), greaterThan(left, ivec4(1)));
}

uint element_offset(Image image, Pixel pixel, int channel) {
    return pixel.image * image.image_stride + pixel.row * image.row_stride + pixel.column * image.column_stride +
           channel;
}

// The values past `count` are undefined.
uvec4 load_octet(Image image, uint offset, int count) {
    if (is_aligned) {
        return Quads(image.data.address).at[offset >> 3];
    }
    uvec4 bits = uvec4(0);
    [[dont_unroll]] for (int at = 0; at < 8; ++at) {
        bits = bits >> 16 | uvec4(bits.yzw, uint(Halves(image.data.address).at[offset + min(at, count - 1)])) << 16;
    }
    return bits;
}

// Brings the next pass's value to the front of an array, so that the registers' indices stay constant.
#define ROTATE(array, last) \
    [[unroll]] for (int next = 1; next < passes; ++next) { array[next - 1] = array[next]; } \
    array[passes - 1] = last;

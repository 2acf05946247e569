// What every shader starts with: tensors by their addresses, and their types.
// A shader's parameters are 32-bit words, in the order that the host puts them in `Commands`.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require

// SignedZeroInfNanPreserve for 32 bits. Without it a driver may assume that every value is finite.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#ifdef TILED
// Both have the same value. They follow the constants of sparse/tiling.glsl.
layout(constant_id = 14) const int threads = 128;
layout(local_size_x_id = 15) in;
#else
const int threads = 128;
layout(local_size_x = threads) in;
#endif

#define PARAMETERS layout(binding = 0, scalar) uniform Parameters
#define THREAD int(gl_LocalInvocationID.x)
// The host clamps a grid's width to what every device allows, so a workgroup may loop over several indices.
#define FOR_TURNS(first, size, total) \
    for (int first = int(gl_WorkGroupID.x) * (size); first < (total); first += int(gl_NumWorkGroups.x) * (size))

#define Address uvec2
layout(buffer_reference, scalar, buffer_reference_align = 2) buffer Halves { uint16_t at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 8) buffer Pairs { uvec2 at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Quads { uvec4 at[]; };

const int float32 = 0, float16 = 1, bfloat16 = 2;
#define INFINITY uintBitsToFloat(0x7f800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7fc00000u)

struct Data {
    Address address;
    int type;
};

// An [N, C, H, W] tensor. When it is aligned, each quad (four channels from a multiple of four) is one load.
struct Image {
    Data data;
    int image_stride, channel_stride, row_stride, column_stride;
    bool aligned;
};

// One of several images that are concatenated, with its range of channels in the result.
struct Part {
    Image image;
    int first, end;
};

struct Size {
    int images, channels, height, width;
};

struct Pixel {
    int image, row, column;
};

struct Axis {
    int inputs, taps, stride, dilation, padding, padding_after;
};

struct Window {
    Axis rows, columns;
};

bool exists(Address address) { return (address.x | address.y) != 0; }
bool exists(Image image) { return exists(image.data.address); }
int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }
// GLSL leaves % undefined for negative numbers, and its signed form is slower.
int modulo(int value, int divisor) { return int(uint(value) % uint(divisor)); }

bool is_nan(float value) { return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u; }
bool is_finite(float value) { return (floatBitsToUint(value) & 0x7fffffffu) < 0x7f800000u; }

int tap_position(Axis axis, int index, int tap) { return index * axis.stride - axis.padding + tap * axis.dilation; }

Pixel tap_pixel(Window window, Pixel pixel, int ky, int kx) {
    return Pixel(pixel.image, tap_position(window.rows, pixel.row, ky), tap_position(window.columns, pixel.column, kx));
}

bool is_inside(Window window, Pixel pixel) {
    return uint(pixel.row) < uint(window.rows.inputs) && uint(pixel.column) < uint(window.columns.inputs);
}

Pixel pixel_at(int number, Size size) {
    const int line = number / size.width, image = line / size.height;
    return Pixel(image, line - image * size.height, number - line * size.width);
}

int offset_of(Image image, Pixel pixel, int channel) {
    return pixel.image * image.image_stride + pixel.row * image.row_stride + pixel.column * image.column_stride +
           channel * image.channel_stride;
}

// Rounds to nearest, which packHalf2x16 does not promise.
uint encoded(int type, float value) {
    const uint bits = floatBitsToUint(value), magnitude = bits & 0x7fffffffu;
    if (type == float32) {
        return bits;
    }
    if (type == bfloat16) {
        return is_nan(value) ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
    }
    const uint normal = min((magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1u)) >> 13, 0x7c00u);
    const uint subnormal = uint(roundEven(abs(value) * 16777216.0));
    return (bits >> 16 & 0x8000u) | (is_nan(value) ? 0x7e00u : magnitude < 0x38800000u ? subnormal : normal);
}

// For a 16-bit type, the upper 16 bits are ignored.
float decoded(int type, uint bits) {
    return type == float16 ? unpackHalf2x16(bits).x : uintBitsToFloat(type == float32 ? bits : bits << 16);
}

uvec4 encoded(int type, vec4 values) {
    if (type == float32) {
        return floatBitsToUint(values);
    }
    return uvec4(encoded(type, values.x), encoded(type, values.y), encoded(type, values.z), encoded(type, values.w));
}

vec4 decoded(int type, uvec4 bits) {
    return vec4(decoded(type, bits.x), decoded(type, bits.y), decoded(type, bits.z), decoded(type, bits.w));
}

vec4 rounded(int type, vec4 values) { return decoded(type, encoded(type, values)); }
uvec4 unpacked(uvec2 halves) { return uvec4(halves.x, halves.x >> 16, halves.y, halves.y >> 16); }

// The word that holds a byte, shifted to start with it.
uint bits_at(Address address, uint byte) {
    byte += address.x & 3u;
    return Words(Address(address.x & ~3u, address.y)).at[byte >> 2] >> (byte & 3u) * 8u;
}

float load(Data data, int offset) {
    return decoded(data.type, bits_at(data.address, uint(offset) * (data.type == float32 ? 4u : 2u)));
}

float load(Image image, Pixel pixel, int channel) { return load(image.data, offset_of(image, pixel, channel)); }

ivec4 lane_offsets(Image image, int offset, int count) {
    return offset + min(ivec4(0, 1, 2, 3), count - 1) * image.channel_stride;
}

// Loads `count` channels, starting at a multiple of four. The other lanes are undefined.
vec4 load_quad(Image image, Pixel pixel, int channel, int count) {
    const int offset = offset_of(image, pixel, channel);
    if (!image.aligned) {
        const ivec4 offsets = lane_offsets(image, offset, count);
        return vec4(load(image.data, offsets.x), load(image.data, offsets.y), load(image.data, offsets.z),
                    load(image.data, offsets.w));
    }
    if (image.data.type == float32) {
        return uintBitsToFloat(Quads(image.data.address).at[offset >> 2]);
    }
    return decoded(image.data.type, unpacked(Pairs(image.data.address).at[offset >> 2]));
}

vec4 load_bias(Image bias, int channel, int count) {
    return exists(bias) ? load_quad(bias, Pixel(0, 0, 0), channel, count) : vec4(0);
}

void store_bits(Data data, int offset, uint bits) {
    if (data.type == float32) {
        Words(data.address).at[offset] = bits;
    } else {
        Halves(data.address).at[offset] = uint16_t(bits);
    }
}

void store(Data data, int offset, float value) { store_bits(data, offset, encoded(data.type, value)); }

void store_quad(Image image, Pixel pixel, int channel, int count, uvec4 bits) {
    const int offset = offset_of(image, pixel, channel);
    if (!image.aligned || count < 4) {
        [[dont_unroll]] for (int lane = 0; lane < count; ++lane) {
            store_bits(image.data, offset + lane * image.channel_stride, bits.x);
            bits = bits.yzwx;
        }
    } else if (image.data.type == float32) {
        Quads(image.data.address).at[offset >> 2] = bits;
    } else {
        Pairs(image.data.address).at[offset >> 2] = bits.xz | bits.yw << 16;
    }
}

// Which lanes of the quad at `channel` lie in [first, end).
bvec4 lanes_within(int channel, int first, int end) {
    return lessThan(uvec4(ivec4(0, 1, 2, 3) + channel - first), uvec4(end - first));
}

// `load` reads whole words, and in an output another thread may be storing the other half.
vec4 load_output_quad(Image image, Pixel pixel, int channel, int count) {
    if (image.aligned || image.data.type == float32) {
        return load_quad(image, pixel, channel, count);
    }
    const ivec4 offsets = lane_offsets(image, offset_of(image, pixel, channel), count);
    Halves halves = Halves(image.data.address);
    return decoded(image.data.type, uvec4(uint(halves.at[offsets.x]), uint(halves.at[offsets.y]),
                                          uint(halves.at[offsets.z]), uint(halves.at[offsets.w])));
}

// Whether a value moved by more than the threshold. Both sides are rounded to the image's type.
bool has_moved(float fresh, float old, float threshold) {
    const bool same = floatBitsToUint(fresh) == floatBitsToUint(old);
    const bool near = same || (threshold > 0 && abs(fresh - old) <= threshold);
    return is_nan(fresh) || is_nan(old) ? is_nan(fresh) != is_nan(old) : !near;
}

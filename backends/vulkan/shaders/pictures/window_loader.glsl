// The loader of conv/patch.comp for 8-bit samples, in rows without gaps. A thread normalises the windows of its slots.
// A step takes whole rows of a window.

layout(constant_id = 25) const int channels = 3;
layout(constant_id = 26) const int step_rows = 3;

const int row_samples = column_taps * channels;
// A row of a window starts at any byte of a word.
const int row_bytes = ((column_taps - 1) * column_dilation + 1) * channels;
const int row_words = (row_bytes + 6) / 4;
const int own_slots = (tile_slots + threads - 1) / threads;

uint fetched_words[own_slots * step_rows * row_words];
int fetched_step;

void locate_inputs() {}

Pixel first_tap(int index, int row) {
    const Pixel pixel = pixel_of(place_of(THREAD + index * threads));
    const int ky = fetched_step * step_rows + row;
    return Pixel(pixel.image, pixel.row * row_stride - tiling.padding.x + ky * row_dilation,
                 pixel.column * column_stride - tiling.padding.y);
}

// From the aligned address below the picture's.
int byte_of(Pixel pixel) {
    const Image picture = sources[0].image;
    return int(picture.data.address.x & 3u) + pixel.image * picture.image_stride + pixel.row * picture.row_stride +
           pixel.column * channels;
}

void fetch_inputs(int step) {
    const Address address = sources[0].image.data.address;
    const int last_word = byte_of(Pixel(target.size.images - 1, tiling.inputs.x - 1, tiling.inputs.y)) - 1 >> 2;
    fetched_step = step;
    [[unroll]] for (int line = 0; line < own_slots * step_rows; ++line) {
        const int first = byte_of(first_tap(line / step_rows, line % step_rows)) >> 2;
        [[unroll]] for (int word = 0; word < row_words; ++word) {
            fetched_words[line * row_words + word] =
                Words(Address(address.x & ~3u, address.y)).at[uint(clamp(first + word, 0, last_word))];
        }
    }
}

// The sample at `index` of a step's part of a window. Zero in the padding, and past the window's end.
float window_value(int slot, int index) {
    if (index >= step_rows * row_samples) {
        return 0;
    }
    const int row = index / row_samples, right = index % row_samples / channels * column_dilation;
    const int channel = index % channels, byte = right * channels + channel;
    const int word = (slot * step_rows + row) * row_words + byte / 4;
    const Pixel first = first_tap(slot, row);
    const int shift = (byte_of(first) & 3) * 8;
    const uint next = fetched_words[min(word + 1, own_slots * step_rows * row_words - 1)];
    const uint bits = (fetched_words[word] >> shift | next << 1 << 31 - shift) >> byte % 4 * 8 & 0xffu;
    const bool is_inside = all(lessThan(uvec2(first.row, first.column + right), uvec2(tiling.inputs)));
    // The sample in the last bits of 2^23, since a conversion is slower.
    precise const float value = uintBitsToFloat(0x4b000000u | bits) - 8388608.0;
    return mix(0.0, fma(value, gains[channel], offsets[channel]), is_inside);
}

void stage_inputs() {
    [[unroll]] for (int slot = 0; slot < own_slots; ++slot) {
        [[unroll]] for (int octet = 0; octet < step_octets; ++octet) {
            mat2x4 values;
            [[unroll]] for (int index = 0; index < 8; ++index) {
                values[index >> 2][index & 3] = window_value(slot, octet * 8 + index);
            }
            if (THREAD + slot * threads < tile_slots) {
                staged[(THREAD + slot * threads) * halo_pitch + octet] = narrowed(values);
            }
        }
    }
}

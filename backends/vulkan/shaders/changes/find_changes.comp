#version 460
#extension GL_GOOGLE_include_directive : require

// Makes a mask from a test of each pixel: whether it differs from the published frame, or whether a deformable op
// samples a changed pixel for it. A group takes a stretch of one row, and its threads share each pixel's quads.

#include "common/tensors.glsl"
#include "deform/samples.glsl"

layout(constant_id = 0) const bool follows_offsets = false;

PARAMETERS {
    Size size;
    int stretch_pixels;
    Address found;
    Address start; // A mask to add to, or none.
    Image frame, published;
    Address thresholds;
    // The fields below are for the deformable ops only.
    Address changed;
    Window window;
    SampleField field;
};

shared uint words[threads / 32];

bool differs(Pixel pixel, int channel, float threshold) {
    const int count = min(size.channels - channel, 4);
    const vec4 fresh = rounded(published.data.type, load_quad(frame, pixel, channel, count));
    const vec4 old = load_output_quad(published, pixel, channel, count);
    bool moved = false;
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        moved = moved || (lane < count && has_moved(fresh[lane], old[lane], threshold));
    }
    return moved;
}

// A corner counts even when its weight is zero, since a NaN there reaches the result.
bool samples_a_change(Pixel pixel) {
    const int row_words = divide_up(window.columns.inputs, 32);
    uint bits = 0;
    for (int index = 0; (bits & 1u) == 0 && index < field.groups * field.taps; ++index) {
        const Corners corners = locate(field, window, pixel, index / field.taps, modulo(index, field.taps));
        [[unroll]] for (int corner = 0; corner < 4; ++corner) {
            if (has_corner(corners, corner)) {
                const Pixel source = corner_pixel(corners, corner);
                const int line = source.image * window.rows.inputs + source.row;
                bits |= Words(changed).at[line * row_words + (source.column >> 5)] >> (source.column & 31);
            }
        }
    }
    return (bits & 1u) != 0;
}

void main() {
    const int stretches = divide_up(size.width, stretch_pixels), row_words = divide_up(size.width, 32);
    const int quads = follows_offsets ? 1 : divide_up(size.channels, 4);
    FOR_TURNS(stretch, 1, size.images * size.height * stretches) {
        const int line = stretch / stretches, first = (stretch - line * stretches) * stretch_pixels;
        const int image = line / size.height, pixels = min(size.width - first, stretch_pixels);
        const bool owns_word = 32 * THREAD < pixels;
        const int word = line * row_words + (first >> 5) + THREAD;
        const float threshold = Floats(thresholds).at[image];
        if (owns_word) {
            words[THREAD] = exists(start) ? Words(start).at[word] : 0;
        }
        barrier();
        const bool tests = follows_offsets || (threshold >= 0 && (!exists(start) || is_finite(threshold)));
        for (int item = THREAD; tests && item < pixels * quads; item += threads) {
            const int own = item / quads;
            const Pixel pixel = Pixel(image, line - image * size.height, first + own);
            if (follows_offsets ? samples_a_change(pixel) : differs(pixel, 4 * (item - own * quads), threshold)) {
                atomicOr(words[own >> 5], 1u << (own & 31));
            }
        }
        barrier();
        if (owns_word) {
            Words(found).at[word] = words[THREAD];
        }
    }
}

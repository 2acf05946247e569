#include "cpu/ops/changes/sample_rows.hpp"

#include "cpu/simd/widest_vectors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace convoy::cpu {
namespace {

using namespace portable;
using Byte = std::uint8_t;
using Task = MarkChangesTask;

constexpr int side = Task::block_side;
/// The pixels that are compared at once.
constexpr int most_pixels = 1024;

[[gnu::always_inline]] inline Byte distance(Byte a, Byte b) { return Byte(larger(a, b) - smaller(a, b)); }

[[gnu::always_inline]] inline std::int16_t larger_magnitude(std::int16_t a, std::int16_t b) {
    return larger(b, std::int16_t(-b)) > larger(a, std::int16_t(-a)) ? b : a;
}

/// Each step is done for every sample, as if a block began there, since that is quicker than gathering the blocks.
template <int Channels>
[[gnu::always_inline]] inline void compare_whole_blocks(const Task& task, Pixel first, std::int64_t count) {
    constexpr int length = most_pixels * Channels + 64;
    std::array<std::int16_t, length> columns, sums;
    std::array<Byte, length> distances, peaks;
    const Byte *a = samples_at(task.frame, first), *b = samples_at(task.published, first);
    const std::int64_t a_row = task.frame.row_stride, b_row = task.published.row_stride, samples = count * Channels;
    Task::Block* __restrict target = &task.block(first.image, first.row / side, first.column / side);
    const float black = task.black, steps = task.steps_per_unit;
    const auto light_of = [&](std::int64_t at) { return Channels == 1 ? a[at] : a[at] + a[at + 1] + a[at + 2]; };
    const auto brightness = [&](int light) { return (float(light) * (1 / float(Channels)) - black) * steps; };
    const std::int64_t blocks = count / side;
    // A letterbox's bars, and what a video's coder left as it was.
    const auto is_same = [&](int y) { return std::memcmp(a + y * a_row, b + y * b_row, samples) == 0; };
    if (is_same(0) && is_same(1) && is_same(2) && is_same(3)) {
        for (std::int64_t block = 0; block < blocks; ++block) {
            target[block] = {0, 0, brightness(light_of(block * side * Channels))};
        }
        return;
    }
#pragma omp simd
    for (std::int64_t at = 0; at < samples; ++at) {
        const Byte a0 = a[at], a1 = a[at + a_row], a2 = a[at + 2 * a_row], a3 = a[at + 3 * a_row];
        const Byte b0 = b[at], b1 = b[at + b_row], b2 = b[at + 2 * b_row], b3 = b[at + 3 * b_row];
        columns[at] = static_cast<std::int16_t>(a0 + a1 + a2 + a3 - b0 - b1 - b2 - b3);
        distances[at] = larger(larger(distance(a0, b0), distance(a1, b1)), larger(distance(a2, b2), distance(a3, b3)));
    }
    std::fill_n(columns.data() + samples, 64, 0);
    std::fill_n(distances.data() + samples, 64, 0);
    const std::int64_t padded = round_up<std::int64_t>(samples, 32);
#pragma omp simd
    for (std::int64_t at = 0; at < padded; ++at) {
        sums[at] = static_cast<std::int16_t>(columns[at] + columns[at + Channels] + columns[at + 2 * Channels] +
                                             columns[at + 3 * Channels]);
        peaks[at] = larger(larger(distances[at], distances[at + Channels]),
                           larger(distances[at + 2 * Channels], distances[at + 3 * Channels]));
    }
    std::array<std::int32_t, most_pixels / side> block_sums, block_peaks, lights;
    for (std::int64_t block = 0, at = 0; block < blocks; ++block, at += side * Channels) {
        constexpr int middle = Channels / 2, last = Channels - 1;
        block_sums[block] = larger_magnitude(larger_magnitude(sums[at], sums[at + middle]), sums[at + last]);
        block_peaks[block] = larger(larger(peaks[at], peaks[at + middle]), peaks[at + last]);
        lights[block] = light_of(at);
    }
#pragma omp simd
    for (std::int64_t block = 0; block < blocks; ++block) { // `in_steps`, for values that are small and finite.
        target[block].mean = float(block_sums[block]) * (steps / (side * side));
        target[block].peak = float(block_peaks[block]) * steps;
        target[block].brightness = brightness(lights[block]);
    }
}

CONVOY_WIDEST_VECTORS void compare_whole_blocks(const Task& task, Pixel first, std::int64_t count) {
    task.size.channels == 3 ? compare_whole_blocks<3>(task, first, count) : compare_whole_blocks<1>(task, first, count);
}

CONVOY_WIDEST_VECTORS std::uint32_t moved_colours(const Byte* fresh, const Byte* old, Byte limit) {
    std::array<Byte, 96> moved;
    Byte any = 0;
#pragma omp simd reduction(| : any)
    for (int at = 0; at < 96; ++at) {
        moved[at] = distance(fresh[at], old[at]) > limit ? 1 : 0;
        any |= moved[at];
    }
    std::uint32_t bits = 0;
    for (std::size_t pixel = 0; any != 0 && pixel < 32; ++pixel) {
        bits |= static_cast<std::uint32_t>(moved[3 * pixel] | moved[3 * pixel + 1] | moved[3 * pixel + 2]) << pixel;
    }
    return bits;
}

} // namespace

void compare_sample_blocks(const Task& task, Pixel first, std::int32_t count) {
    const std::int32_t end = first.column + count;
    while (first.row + side <= task.size.height && first.column + side <= end) {
        const std::int32_t pixels = std::min((end - first.column) / side * side, most_pixels);
        compare_whole_blocks(task, first, pixels);
        first.column += pixels;
    }
    for (; first.column < end; first.column += side) {
        task.block(first.image, first.row / side, first.column / side) = compare_sample_block(task, first);
    }
}

void mark_moved_samples(const Byte* fresh, const Byte* old, const ImageSize& size, float threshold,
                        std::uint32_t* marks) {
    if (std::memcmp(fresh, old, std::int64_t{size.width} * size.channels) == 0) {
        std::fill_n(marks, size.mask_words(), 0);
        return;
    }
    const int limit = largest_still_step(threshold);
    for (std::int32_t column = 0; column < size.width; column += 32) {
        const std::int64_t at = std::int64_t{column} * size.channels;
        const int pixels = std::min(size.width - column, 32);
        *marks++ = pixels == 32 && size.channels == 3
                       ? moved_colours(fresh + at, old + at, Byte(limit))
                       : moved_samples(fresh + at, old + at, pixels, size.channels, limit);
    }
}

} // namespace convoy::cpu

#include "cpu/ops/pictures/picture_rows.hpp"

#include "cpu/simd/widest_vectors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace convoy::cpu {
namespace {

using namespace portable;
using Planes = std::array<const std::uint8_t*, 3>;

/// Adjacent samples, one for each of `width` columns. They are in `spare` unless the plane has them so.
const std::uint8_t* spread(const std::uint8_t* samples, std::int64_t step, int shift, std::int64_t width,
                           std::uint8_t* __restrict spare) {
    if (step == 1 && shift == 0) {
        return samples;
    }
    if (step == 1 && shift == 1) {
#pragma omp simd
        for (std::int64_t index = 0; index < (width + 1) / 2; ++index) {
            spare[2 * index] = spare[2 * index + 1] = samples[index];
        }
        return spare;
    }
    for (std::int64_t column = 0; column < width; ++column) {
        spare[column] = samples[(column >> shift) * step];
    }
    return spare;
}

CONVOY_WIDEST_VECTORS void convert_row(detail::YuvMatrix matrix, Planes planes, bool blue_first, std::int64_t width,
                                       std::uint8_t* __restrict colours) {
    const std::uint8_t *y = planes[0], *u = planes[1], *v = planes[2];
    const int swaps = blue_first ? -1 : 0;
#pragma omp simd
    for (std::int64_t column = 0; column < width; ++column) {
        const detail::Rgb colour = matrix.to_rgb(y[column], u[column], v[column]);
        const int exchanged = (colour.red ^ colour.blue) & swaps;
        colours[3 * column] = static_cast<std::uint8_t>(colour.red ^ exchanged);
        colours[3 * column + 1] = static_cast<std::uint8_t>(colour.green);
        colours[3 * column + 2] = static_cast<std::uint8_t>(colour.blue ^ exchanged);
    }
}

CONVOY_WIDEST_VECTORS void reverse_colours(const std::uint8_t* source, std::int64_t width,
                                           std::uint8_t* __restrict colours) {
    using Bytes = std::uint8_t __attribute__((vector_size(16)));
    std::int64_t at = 0;
    for (Bytes five_pixels; at + 16 <= 3 * width; at += 15) {
        std::memcpy(&five_pixels, source + at, sizeof(Bytes));
        five_pixels =
            __builtin_shufflevector(five_pixels, five_pixels, 2, 1, 0, 5, 4, 3, 8, 7, 6, 11, 10, 9, 14, 13, 12, 15);
        std::memcpy(colours + at, &five_pixels, sizeof(Bytes));
    }
    for (; at < 3 * width; at += 3) {
        std::reverse_copy(source + at, source + at + 3, colours + at);
    }
}

CONVOY_WIDEST_VECTORS void normalise(const std::uint8_t* samples, const float* gains, const float* offsets,
                                     std::int64_t count, float* __restrict target) {
#pragma omp simd
    for (std::int64_t at = 0; at < count; ++at) {
        target[at] = normalised(samples[at], gains[at], offsets[at]);
    }
}

} // namespace

void normalise_row(const std::uint8_t* samples, const float* gains, const float* offsets, std::int64_t count,
                   float* target) {
    normalise(samples, gains, offsets, count, target);
}

const std::uint8_t* PictureRows::row(std::int32_t index, std::uint8_t* room) const {
    Planes planes{};
    if (task_.is_yuv) {
        for (int channel = 0; channel < 3; ++channel) {
            const SamplePlane& plane = task_.planes[channel];
            std::uint8_t* spare = scratch_ + 3 * width_ + channel * (width_ + 1);
            if (plane.samples == nullptr) {
                std::fill_n(spare, width_, detail::YuvMatrix::no_chroma);
                planes[channel] = spare;
            } else {
                planes[channel] = spread(plane.row(image_, channel > 0 ? index >> task_.y_shift : index),
                                         plane.column_stride, channel > 0 ? task_.x_shift : 0, width_, spare);
            }
        }
        convert_row(task_.matrix, planes, task_.blue_first, width_, room);
        return room;
    }
    for (int channel = 0; channel < 3; ++channel) {
        planes[channel] = task_.planes[task_.blue_first ? 2 - channel : channel].row(image_, index);
    }
    const std::int64_t step = task_.planes[0].column_stride;
    if (step == 3 && planes[1] == planes[0] + 1) {
        return planes[0];
    }
    if (step == 3 && planes[1] == planes[2] + 1) {
        reverse_colours(planes[2], width_, room);
        return room;
    }
    for (std::int64_t at = 0; at < 3 * width_; ++at) {
        room[at] = planes[at % 3][at / 3 * step];
    }
    return room;
}

} // namespace convoy::cpu

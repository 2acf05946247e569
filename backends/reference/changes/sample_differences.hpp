#pragma once

// `MarkChanges` and `DetectChanges` on 8-bit samples, in rows without gaps. Kernels use these where a row ends.

#include "reference/changes/mark_changes_task.hpp"

#include <cstdlib>

namespace convoy::portable {

CONVOY_PORTABLE std::uint8_t* samples_at(const ImageView& image, Pixel pixel) {
    return static_cast<std::uint8_t*>(image.data) + image.offset(pixel);
}

/// The largest step that is no change, for a threshold that is not negative.
CONVOY_PORTABLE int largest_still_step(float threshold) { return static_cast<int>(smaller(threshold, 255.0F)); }

/// A bit for each of up to 32 pixels that has a sample which moved by more than `limit`.
CONVOY_PORTABLE std::uint32_t moved_samples(const std::uint8_t* fresh, const std::uint8_t* old, int pixels,
                                            int channels, int limit) {
    std::uint32_t bits = 0;
    for (int pixel = 0; pixel < pixels; ++pixel) {
        for (int at = pixel * channels; at < (pixel + 1) * channels; ++at) {
            bits |= (std::abs(fresh[at] - old[at]) > limit ? 1U : 0U) << pixel;
        }
    }
    return bits;
}

/// `MarkChangesTask::compare_block`.
CONVOY_PORTABLE MarkChangesTask::Block compare_sample_block(const MarkChangesTask& task, Pixel first) {
    constexpr int side = MarkChangesTask::block_side;
    const int channels = task.size.channels;
    const int rows = smaller(task.size.height - first.row, side),
              columns = smaller(task.size.width - first.column, side);
    const std::uint8_t* fresh = samples_at(task.frame, first);
    const std::uint8_t* old = samples_at(task.published, first);
    float largest = 0;
    int peak = 0, first_pixel = 0;
    for (int channel = 0; channel < channels; ++channel) {
        int sum = 0;
        for (int y = 0; y < rows; ++y) {
            for (int at = channel; at < columns * channels; at += channels) {
                const int apart = fresh[y * task.frame.row_stride + at] - old[y * task.published.row_stride + at];
                sum += apart;
                peak = larger(peak, std::abs(apart));
            }
        }
        largest = MarkChangesTask::larger_magnitude(largest, float(sum));
        first_pixel += fresh[channel];
    }
    return task.in_steps(largest, float(peak), float(first_pixel));
}

} // namespace convoy::portable

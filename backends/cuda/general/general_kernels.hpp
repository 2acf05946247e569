#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/views/image_view.hpp"

namespace convoy::cuda {

// To add a formula or a task, instantiate it in formula_kernels.cu or task_kernels.cu.

/// With `planar`, neighbouring threads take neighbouring pixels, which suits NCHW.
template <class Real, class Formula>
void launch_pixels(const Launch& launch, const Formula& formula, const MaskedTarget& target, bool planar);

template <class Real, class Task> void launch_tasks(const Launch& launch, const Task& task, std::int64_t count);

/// Gives each task a warp, whose lanes share its line of values. Instantiate it in warp_tasks.cu.
template <class Task> void launch_warp_tasks(const Launch& launch, const Task& task, std::int64_t count);

/// An image with zeros past its last channel.
struct PaddedCopy {
    ImageView source;
    std::int32_t channels;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        return load_chunk<Real>(source, pixel, chunk_range(range.first / chunk_channels, channels));
    }
};

/// A task for each 16 bytes.
struct PackedCopyTask {
    const std::uint8_t* source;
    std::uint8_t* target;
    std::int64_t bytes;
    bool aligned;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t vector) const {
        const std::int64_t first = vector * vector_bytes;
        if (aligned && first + vector_bytes <= bytes) {
            reinterpret_cast<uint4*>(target)[vector] = reinterpret_cast<const uint4*>(source)[vector];
            return;
        }
        for (std::int64_t index = first; index < smaller(first + vector_bytes, bytes); ++index) {
            target[index] = source[index];
        }
    }
};

} // namespace convoy::cuda

#pragma once

#include "cuda/general_kernels.hpp"
#include "cuda/launch.cuh"

namespace convoy::cuda {

inline constexpr int general_threads = 256;

template <class Formula> struct PixelParams {
    Formula formula;
    PixelTarget target;
    std::int32_t chunks;
    std::int32_t block_pixels, pixel_threads; ///< A block takes this many pixels, with this many threads for each.
    Divisor inner;                            ///< Whichever of the two runs along neighbouring threads.
    bool planar;
    std::int32_t first_image; ///< Of the batch, which a dense run may take in slabs.
};

/// A sparse run compares all of a pixel's channels and then stores them. Threads with several chunks compute them
/// twice.
template <class Real, class Formula>
__global__ void __launch_bounds__(general_threads) pixel_kernel(const __grid_constant__ PixelParams<Formula> p) {
    __shared__ int publishes[general_threads];
    std::int32_t outer = threadIdx.x;
    const std::int32_t inner = p.inner.split(outer);
    const std::int32_t slot = p.planar ? inner : outer;
    const std::int32_t first_chunk = p.planar ? outer : inner;
    const PixelTarget& target = p.target;
    const bool sparse = target.is_sparse();
    await_earlier_kernels();

    const std::int32_t count = target.count();
    for (std::int32_t first = blockIdx.x * p.block_pixels; first < count; first += gridDim.x * p.block_pixels) {
        bool active = slot < p.block_pixels && first_chunk < p.pixel_threads && first + slot < count;
        Pixel pixel = active ? target.pixel(first + slot) : Pixel{};
        pixel.image += p.first_image;
        const float threshold = sparse ? target.thresholds[pixel.image] : 0;
        if (sparse) {
            __syncthreads();
            publishes[threadIdx.x] = 0;
            __syncthreads();
        }
        Chunk<Real> values;
#pragma unroll 1
        for (bool comparing = sparse;; comparing = false) {
            bool any_moved = threshold < 0;
            for (std::int32_t chunk = first_chunk; active && chunk < p.chunks; chunk += p.pixel_threads) {
                const ChannelRange range = chunk_range(chunk, target.size.channels);
                if (comparing || !sparse || p.chunks > p.pixel_threads) {
                    values = p.formula.template at<Real>(pixel, range);
                }
                if (comparing) {
                    any_moved = any_moved || chunk_moved(target.view, pixel, range, values, threshold);
                } else {
                    store_chunk(target.view, pixel, range, values);
                }
            }
            if (!comparing) {
                break;
            }
            if (active && any_moved) {
                atomicOr(&publishes[slot], 1);
            }
            __syncthreads();
            active = active && publishes[slot] != 0;
            if (active && first_chunk == 0) {
                target.mark(pixel);
            }
        }
    }
}

template <class Real, class Formula>
void launch_pixels(const Launch& launch, const Formula& formula, const PixelTarget& target, bool planar) {
    PixelParams<Formula> p{formula, target, divide_up(target.size.channels, chunk_channels)};
    const std::int64_t pixels = target.size.pixels();
    p.planar = planar && pixels >= 32;
    p.pixel_threads = smaller(p.chunks, p.planar ? general_threads / 32 : general_threads);
    p.block_pixels = p.planar ? general_threads / 32 / p.pixel_threads * 32 : general_threads / p.pixel_threads;
    p.inner = Divisor(p.planar ? p.block_pixels : p.pixel_threads);
    // Few enough blocks that the stride over the pixels cannot overflow, or that an empty list costs little.
    const unsigned most = target.is_sparse() ? launch.hardware.multiprocessors * 8 : (1U << 24) / general_threads;
    const auto slab = static_cast<std::int32_t>(max_pixels / (std::int64_t{target.size.height} * target.size.width));
    for (std::int64_t first = 0; first < target.size.images; first += slab) {
        p.first_image = static_cast<std::int32_t>(first);
        p.target.size.images = smaller(slab, target.size.images - p.first_image);
        start(launch, pixel_kernel<Real, Formula>, {smaller(blocks_for(pixels, p.block_pixels), most), general_threads},
              p);
    }
}

template <class Task> struct TaskParams {
    Task task;
    std::int64_t count;
};

template <class Real, class Task>
__global__ void __launch_bounds__(general_threads) task_kernel(const __grid_constant__ TaskParams<Task> p) {
    await_earlier_kernels();
    for (std::int64_t index = std::int64_t{blockIdx.x} * general_threads + threadIdx.x; index < p.count;
         index += std::int64_t{gridDim.x} * general_threads) {
        p.task.template run<Real>(index);
    }
}

template <class Real, class Task> void launch_tasks(const Launch& launch, const Task& task, std::int64_t count) {
    start(launch, task_kernel<Real, Task>, {blocks_for(count, general_threads), general_threads}, {task, count});
}

} // namespace convoy::cuda

#define CONVOY_INSTANTIATE_FORMULA(Formula)                                                                            \
    template void launch_pixels<float>(const Launch&, const Formula&, const PixelTarget&, bool);                       \
    template void launch_pixels<double>(const Launch&, const Formula&, const PixelTarget&, bool)

#define CONVOY_INSTANTIATE_TASK(Task)                                                                                  \
    template void launch_tasks<float>(const Launch&, const Task&, std::int64_t);                                       \
    template void launch_tasks<double>(const Launch&, const Task&, std::int64_t)

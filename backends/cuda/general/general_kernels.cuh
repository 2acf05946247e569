#pragma once

#include "cuda/epilogue/outputs.cuh"
#include "cuda/general/general_kernels.hpp"

namespace convoy::cuda {

inline constexpr int general_threads = 256, most_task_blocks = 1 << 22;

template <class Formula> struct PixelParams {
    PixelPartition partition;
    int plane_shift;
    Formula formula;
};

template <class Real, class Formula>
__global__ void __launch_bounds__(general_threads) pixel_kernel(const __grid_constant__ PixelParams<Formula> p) {
    compute_chunks<AnyOutput<Real>>(p.partition, p.plane_shift, [&](const BlockPixel& at, ChannelRange range) {
        return p.formula.template at<Real>(at.pixel, range);
    });
}

template <class Real, class Formula>
void launch_pixels(const Launch& launch, const Formula& formula, const MaskedTarget& target, bool planar) {
    static_assert(most_partition_bytes(general_threads) <= 48 << 10, "more needs prepare_kernel");
    // A block of a sparse run has few pixels, in short runs.
    const int plane_shift = !planar || target.size.pixels() < 32 ? 0 : target.is_sparse() ? 3 : 5;
    const PartitionRequest request{general_threads, sizeof(Chunk<Real>), 0, 1 << plane_shift};
    PixelParams<Formula> p{partition_pixels(launch.hardware, target, request), plane_shift, formula};
    const auto slab = static_cast<std::int32_t>(max_pixels / (std::int64_t{target.size.height} * target.size.width));
    for (std::int64_t first = 0; first < target.size.images; first += slab) {
        p.partition.first_image = static_cast<std::int32_t>(first);
        p.partition.target.size.images = smaller(slab, target.size.images - p.partition.first_image);
        start(launch, pixel_kernel<Real, Formula>, p.partition.grid(general_threads), p);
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
    start(launch, task_kernel<Real, Task>, {blocks_for(count, general_threads, most_task_blocks), general_threads},
          {task, count});
}

} // namespace convoy::cuda

#define CONVOY_INSTANTIATE_FORMULA(Formula)                                                                            \
    template void launch_pixels<float>(const Launch&, const Formula&, const MaskedTarget&, bool);                      \
    template void launch_pixels<double>(const Launch&, const Formula&, const MaskedTarget&, bool)

#define CONVOY_INSTANTIATE_TASK(Task)                                                                                  \
    template void launch_tasks<float>(const Launch&, const Task&, std::int64_t);                                       \
    template void launch_tasks<double>(const Launch&, const Task&, std::int64_t)

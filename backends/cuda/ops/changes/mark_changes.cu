#include "cuda/ops/changes/kernels.hpp"

#include "cuda/ops/changes/frame_loads.cuh"

namespace convoy::cuda {
namespace {

using Task = MarkChangesTask;

constexpr int compare_threads = 256;
/// The later passes have few tasks, which wait for memory. Small blocks spread them over the multiprocessors.
constexpr int pass_threads = 64;

struct CompareParams {
    Task task;
    Divisor row_words, block_rows;
    std::int32_t warps;
};

/// The pass over the blocks, with all of a lane's loads in flight at once. A warp takes a cell's row of blocks, and a
/// lane one column of pixels.
template <class Loads>
__global__ void __launch_bounds__(compare_threads) compare_blocks(const __grid_constant__ CompareParams p) {
    const Task& task = p.task;
    const ImageSize& size = task.size;
    const std::int32_t warp = blockIdx.x * (compare_threads / 32) + threadIdx.x / 32;
    std::int32_t image = min(warp, p.warps - 1);
    const std::int32_t word = p.row_words.split(image);
    const std::int32_t block_row = p.block_rows.split(image);
    const std::int32_t column = word * 32 + threadIdx.x % 32;
    await_earlier_kernels();
    if (warp >= p.warps || !task.is_compared(image, block_row / Task::cell_blocks, word)) {
        return;
    }
    PackedChunk<typename Loads::Frame> frames[Task::block_side];
    PackedChunk<typename Loads::Published> published[Task::block_side];
#pragma unroll
    for (int y = 0; y < Task::block_side; ++y) {
        const Pixel pixel{image, min(block_row * Task::block_side + y, size.height - 1), min(column, size.width - 1)};
        frames[y] = Loads::template load<typename Loads::Frame, true>(task.frame, pixel, size.channels);
        published[y] = Loads::template load<typename Loads::Published, false>(task.published, pixel, size.channels);
    }
    float sums[Loads::most_channels] = {};
    float peak = 0, first_pixel = 0;
#pragma unroll
    for (int y = 0; y < Task::block_side; ++y) {
        const bool is_inside = block_row * Task::block_side + y < size.height && column < size.width;
        const Chunk<float> fresh = Loads::rounded(frames[y]).widened(), old = published[y].widened();
#pragma unroll
        for (int i = 0; i < Loads::most_channels; ++i) {
            if (is_inside && i < size.channels) {
                const float apart = Task::difference(fresh[i], old[i]);
                sums[i] += apart;
                peak = fmaxf(peak, fabsf(apart));
                first_pixel += y == 0 ? fresh[i] : 0;
            }
        }
    }
    float sum = 0;
#pragma unroll
    for (int i = 0; i < Loads::most_channels; ++i) {
        sum = Task::larger_magnitude(sum, sum_of_lanes<Task::block_side>(sums[i]));
    }
    peak = highest_of_lanes<Task::block_side>(peak);
    if (column % Task::block_side == 0 && column < size.width) {
        task.block(image, block_row, column / Task::block_side) = task.in_steps(sum, peak, first_pixel);
    }
}

struct PassParams {
    Task task;
    std::int64_t count;
};

__global__ void __launch_bounds__(pass_threads) run_pass(const __grid_constant__ PassParams p) {
    await_earlier_kernels();
    if (const std::int64_t index = std::int64_t{blockIdx.x} * pass_threads + threadIdx.x; index < p.count) {
        p.task.run<float>(index);
    }
}

} // namespace

void launch_mark_changes(const Launch& launch, const Task& task, std::int64_t count) {
    const ImageSize& size = task.size;
    if (task.pass != Task::Pass::blocks || !has_frame_loads(task.frame, task.published, size.channels)) {
        start(launch, run_pass, {blocks_for(count, pass_threads), pass_threads}, {task, count});
        return;
    }
    const CompareParams params{task, Divisor(size.mask_words()), Divisor(task.block_rows()),
                               size.images * task.block_rows() * size.mask_words()};
    const auto kernel = with_frame_loads(task.frame, task.published, size.channels,
                                         [](auto loads) { return &compare_blocks<decltype(loads)>; });
    start(launch, kernel, {blocks_for(params.warps, compare_threads / 32), compare_threads}, params);
}

} // namespace convoy::cuda

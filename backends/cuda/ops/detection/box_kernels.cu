// The candidates of a head with anchors, or of a list of boxes, in two launches: one counts and one writes.

#include "cuda/ops/detection/kernels.hpp"

#include "cuda/sparse/block_scan.cuh"

namespace convoy::cuda {
namespace {

constexpr int box_threads = 256, box_lanes = 8;

struct BoxParams {
    DecodeBoxesTask task;
    Divisor image_blocks;
    bool writes;
};

/// A thread tests the objectness of one box. Few pass, and each of those then gets some lanes, which share its classes.
__global__ void __launch_bounds__(box_threads) find_boxes(const __grid_constant__ BoxParams p) {
    __shared__ std::uint8_t passed[box_threads];
    __shared__ int warp_totals[box_threads / 32];
    const DecodeBoxesTask& task = p.task;
    std::int32_t image = blockIdx.x;
    const std::int32_t block = p.image_blocks.split(image), blocks = p.image_blocks.value();
    const std::int32_t first_box = block * box_threads, boxes = static_cast<std::int32_t>(task.head.boxes);
    std::int64_t* const counts = task.group_counts + image * task.groups;
    const auto scan = [&](int value) {
        __syncthreads();
        return block_scan(value, warp_totals);
    };
    fetch_parameters(p);
    const HeadBox<float> own(task.head, image, min(first_box + int(threadIdx.x), boxes - 1));
    await_earlier_kernels();
    const float threshold = task.thresholds[image * task.threshold_stride];
    const bool passes = first_box + threadIdx.x < boxes && own.may_pass(threshold);

    std::int32_t row = 0;
    if (p.writes) {
        int earlier = 0, all = 0;
#pragma unroll 1
        for (std::int32_t other = threadIdx.x; other < blocks; other += box_threads) {
            earlier += other < block ? static_cast<int>(counts[other]) : 0;
            all += static_cast<int>(counts[other]);
        }
        row = scan(earlier).total;
        all = scan(all).total;
        if (block == 0 && threadIdx.x == 0) {
            task.totals[image * task.total_stride] = all;
        }
#pragma unroll 1
        for (std::int64_t unused = std::int64_t{all} + threadIdx.x * blocks + block; unused < task.capacity;
             unused += blocks * box_threads) {
            task.clear_row<float>(image, unused);
        }
        if (counts[block] == 0) {
            return;
        }
    }
    const Scan list = scan(passes ? 1 : 0);
    if (passes) {
        passed[list.before] = static_cast<std::uint8_t>(threadIdx.x);
    }
    __syncthreads();

    const auto classes = static_cast<std::int32_t>(task.head.classes), lane_classes = divide_up(classes, box_lanes);
    const std::int32_t first_class = threadIdx.x % box_lanes * lane_classes;
#pragma unroll 1
    for (int done = 0; done < list.total; done += box_threads / box_lanes) {
        const int slot = done + threadIdx.x / box_lanes;
        const HeadBox<float> box(task.head, image, first_box + passed[min(slot, list.total - 1)]);
        std::int32_t next = -1, count = slot < list.total && first_class < classes ? 1 : 0;
        // The lane looks once to count, and again to write. The loop keeps the code from standing twice.
#pragma unroll 1
        for (int look = 0; look < (p.writes ? 2 : 1); ++look) {
            float best = -INFINITY;
            if (count > 0) {
                count = 0;
                const auto take = [&](std::int64_t index, float score, Corners<float> corners) {
                    if (next >= 0 && next + count < task.capacity) {
                        task.write_row(image, next + count, static_cast<float>(index), score, corners, &box);
                    }
                    best = score;
                    ++count;
                };
                box.find(threshold, first_class, min(first_class + lane_classes, classes), take);
            }
            if (look > 0) {
                break;
            }
            if (task.head.best_class_only) {
                const unsigned winners = __ballot_sync(all_lanes, best == highest_of_lanes<box_lanes>(best));
                const int rank = threadIdx.x % box_lanes;
                count = __ffs(winners >> (threadIdx.x % 32 - rank)) == rank + 1 ? count : 0;
            }
            const Scan rows = scan(count);
            next = row + rows.before;
            row += rows.total;
        }
    }
    if (!p.writes && threadIdx.x == 0) {
        counts[block] = row;
    }
}

} // namespace

void launch_decode_boxes(const Launch& launch, const DecodeBoxesTask& task, std::int32_t images) {
    static_assert(box_threads >= DecodeBoxesTask::group_boxes, "each block needs a place in `group_counts`");
    const unsigned blocks = blocks_for(task.head.boxes, box_threads);
    for (const bool writes : {false, true}) {
        start(launch, find_boxes, {images * blocks, box_threads}, {task, Divisor(blocks), writes});
    }
}

} // namespace convoy::cuda

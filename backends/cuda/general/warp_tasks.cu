#include "cuda/general/general_kernels.cuh"
#include "reference/detection/cell_tasks.hpp"
#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/norms/norm_tasks.hpp"
#include "reference/reduce/reduce_task.hpp"
#include "reference/softmax/softmax_task.hpp"

namespace convoy::cuda {
namespace {

constexpr int warps = 8;

/// A thread group, as `SingleThread` is.
struct Warp {
    static constexpr int size = 32;
    int rank;

    __device__ float reduce(BinaryKind kind, float value) const {
#pragma unroll
        for (int distance = size / 2; distance > 0; distance /= 2) {
            value = combined(kind, value, __shfl_xor_sync(all_lanes, value, distance));
        }
        return value;
    }
};

template <class Task>
__global__ void __launch_bounds__(warps* Warp::size) warp_task_kernel(const __grid_constant__ TaskParams<Task> p) {
    await_earlier_kernels();
    for (std::int64_t index = std::int64_t{blockIdx.x} * warps + threadIdx.y; index < p.count;
         index += std::int64_t{gridDim.x} * warps) {
        p.task.template run<float>(index, Warp{static_cast<int>(threadIdx.x)});
    }
}

} // namespace

template <class Task> void launch_warp_tasks(const Launch& launch, const Task& task, std::int64_t count) {
    start(launch, warp_task_kernel<Task>, {blocks_for(count, warps, most_task_blocks), {Warp::size, warps}},
          {task, count});
}

template void launch_warp_tasks(const Launch&, const SelectCellsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const DecodeCellsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const BlockMomentsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const MergeMomentsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const ReduceTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const SoftmaxTask&, std::int64_t);

} // namespace convoy::cuda

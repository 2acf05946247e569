#include "cuda/general/general_kernels.cuh"
#include "cuda/general/lane_group.cuh"
#include "reference/detection/cell_tasks.hpp"
#include "reference/norms/norm_tasks.hpp"
#include "reference/reduce/reduce_task.hpp"
#include "reference/softmax/softmax_task.hpp"

namespace convoy::cuda {
namespace {

constexpr int warps = 8;

using Warp = LaneGroup<32>;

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

template void launch_warp_tasks(const Launch&, const DecodeCellsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const BlockMomentsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const MergeMomentsTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const ReduceTask&, std::int64_t);
template void launch_warp_tasks(const Launch&, const SoftmaxTask&, std::int64_t);

} // namespace convoy::cuda

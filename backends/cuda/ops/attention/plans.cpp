#include "cuda/plans.hpp"
#include "cuda/ops/attention/kernels.hpp"
#include "reference/attention/attention_builder.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

Enqueue plan_attention(Planner& plan, AttentionKernel (*choose)(const AttentionTask&)) {
    need(std::ranges::count(plan.problem.inputs, DType::float64, &TensorDesc::dtype) == 0, "types up to float32");
    const AttentionBuilder builder(plan.device, plan.problem);
    const AttentionTask& task = builder.geometry();
    const AttentionKernel kernel = choose(task);
    need(kernel.function != nullptr, "fewer channels in a head");
    const std::int64_t blocks = task.all_heads() * divide_up(task.queries, kernel.tile_queries) *
                                divide_up(task.value_channels, kernel.tile_channels);
    need(blocks <= INT32_MAX, "fewer tiles, for one grid");
    need(prepare_kernel(plan.hardware, kernel.function, attention_threads, kernel.shared_bytes) > 0,
         "more shared memory");
    const Grid grid{dim3(blocks), attention_threads, kernel.shared_bytes};
    return [=](const Run& run) { start(run, kernel.function, grid, builder.bind(run.inputs, run.arguments)); };
}

} // namespace

Enqueue plan_mma_attention(Planner& plan) {
    plan.need_tensor_cores();
    return plan_attention(plan, mma_attention_kernel);
}

Enqueue plan_fma_attention(Planner& plan) { return plan_attention(plan, fma_attention_kernel); }

} // namespace convoy::cuda

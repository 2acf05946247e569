#include "cuda/general/general_kernels.hpp"
#include "cuda/ops/pool/max_pool.hpp"
#include "cuda/plans.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/pool2d.hpp>

namespace convoy::cuda {

Enqueue plan_max_pool(Planner& plan) {
    plan.need_fast_mode();
    need(plan.problem.as<Pool2d>().options().kind == PoolKind::max, "the maximum");
    const auto kernel = max_pool_kernel(plan.dtype);
    need(are_packed(plan.problem) && prepare_packed_kernel(plan, kernel, 0),
         "channels-last images, and an input with aligned pixels");
    return [kernel, builder = PoolBuilder(plan.device, plan.problem), work = MaskWork(plan)](const Run& run) {
        PoolFormula pool = builder.bind(run.inputs);
        if (!pool.input.aligned) {
            launch_pixels<float>(run, pool, work.begin(run), false);
            return;
        }
        pool.input = numbered_view(run.inputs[0]);
        const PixelPartition partition = packed_partition(run, work.begin(run), 0);
        start(run, kernel, partition.grid(packed_threads), {partition, pool});
    };
}

} // namespace convoy::cuda

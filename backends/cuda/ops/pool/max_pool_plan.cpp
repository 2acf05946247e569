#include "cuda/general/general_kernels.hpp"
#include "cuda/ops/pool/max_pool.hpp"
#include "cuda/plans.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/pool2d.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace {

/// Nothing if strips do not suit the run.
std::optional<PoolStripParams> strips_for(const Run& run, const PoolFormula& pool) {
    const auto& [rows, columns] = pool.window;
    const ImageView output = numbered_view(run.output());
    const ImageSize size = size_of_image(run.output().shape()),
                    strips = tile_grid(size, PoolStripParams::strip_rows, 1);
    const std::int64_t bytes = size.channels * size_of(output.dtype), count = strips.pixels() * (bytes / vector_bytes);
    if (run.arguments.changes || !output.aligned || bytes % vector_bytes != 0 || count > max_pixels ||
        std::max({rows.stride, rows.dilation, columns.stride, columns.dilation}) > 1) {
        return std::nullopt;
    }
    return PoolStripParams{pool.input,
                           output,
                           size,
                           pool.window,
                           PixelNumbering(strips),
                           Divisor(bytes / vector_bytes),
                           static_cast<std::int32_t>(count)};
}

} // namespace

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
        if (const std::optional<PoolStripParams> strips = strips_for(run, pool)) {
            launch_max_pool_strips(run, *strips);
            return;
        }
        const PixelPartition partition = packed_partition(run, work.begin(run), 0);
        start(run, kernel, partition.grid(packed_threads), {partition, pool});
    };
}

} // namespace convoy::cuda

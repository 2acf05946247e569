#include "cuda/general/general_kernels.hpp"
#include "cuda/ops/deform/forward.hpp"
#include "cuda/ops/deform/slab_plans.hpp"
#include "cuda/sparse/pixel_work.hpp"

#include <cmath>
#include <limits>

namespace convoy::cuda {
namespace {

struct Tiling {
    ForwardKernel kernel{};
    LoopFit fit;
    std::int32_t filter_tiles = 0, split_steps = 0, splits = 0;
    std::int64_t blocks = 0;
};

std::int64_t terms_of(const DeformLayout& layout) { return std::int64_t{layout.group_inputs} * layout.samples.taps; }

std::vector<ForwardKernel> kernels_for(const Planner& plan, Arithmetic arithmetic, std::int64_t terms) {
    const MmaKind kind = arithmetic.kind;
    // Only a long sum evens out the roundings of a blend in float16.
    const bool is_long = terms >= 64;
    if (arithmetic.by_warpgroups) {
        need(plan.hardware.hopper && is_long && kind != MmaKind::fma,
             "Hopper, fast mode, and a sum of 64 terms or more");
        if constexpr (hopper_is_built) {
            return warpgroup_forward_kernels(plan.dtype, kind);
        }
    }
    return kind == MmaKind::warp ? warp_forward_kernels(plan.dtype, is_long) : float32_forward_kernels(kind);
}

/// In the time that a busy multiprocessor takes to sample a step. It only has to rank the tilings of one problem.
double cost_of(const Planner& plan, Arithmetic arithmetic, const Tiling& tiling) {
    const double filters_for_one = (arithmetic.kind == MmaKind::warp ? 128 : 64) * (arithmetic.by_warpgroups ? 2 : 1);
    const double width = tiling.kernel.filters / 64.0;
    const double step = 1 + tiling.kernel.filters / filters_for_one;
    const double block = tiling.split_steps * step + 1 + width * (tiling.splits > 1 ? 2 : 1);
    const double blocks = std::ceil(static_cast<double>(tiling.blocks) / plan.hardware.multiprocessors);
    // A block that has a multiprocessor to itself waits for its loads.
    const double waits = tiling.split_steps * std::ceil(blocks / tiling.fit.resident_blocks);
    return blocks * block + waits + (tiling.splits > 1 ? 4 : 0);
}

Tiling choose_tiling(const Planner& plan, const DeformLayout& layout, const Slabs& slabs, Arithmetic arithmetic) {
    const std::int32_t steps = divide_up(slabs.depth_vectors(), step_vectors);
    const std::int64_t tiles = divide_up<std::int64_t>(layout.output.pixels(), tile_pixels) * layout.groups;
    Tiling best;
    double least = std::numeric_limits<double>::infinity();
    for (const ForwardKernel& kernel : kernels_for(plan, arithmetic, terms_of(layout))) {
        const int sums_bytes = tile_pixels * sums_pitch(std::min(kernel.filters, output_filters)) * int{sizeof(float)};
        const LoopNeeds needs{.other_bytes = 2 * right_bytes(arithmetic.kind, kernel.filters),
                              .least_bytes = sums_bytes,
                              .sample_tiles = kernel.sample_tiles,
                              .least_stages = kernel.is_asynchronous ? 2 : 1};
        Tiling tiling{kernel, fit_loop(plan, kernel.function, slabs, needs),
                      divide_up(layout.group_filters, kernel.filters)};
        for (std::int32_t splits = 1; tiling.fit.resident_blocks > 0 && splits <= (plan.is_exact ? 1 : 32); ++splits) {
            tiling.split_steps = divide_up(steps, splits);
            tiling.splits = divide_up(steps, tiling.split_steps);
            tiling.blocks = tiles * tiling.filter_tiles * tiling.splits;
            if (const double cost = cost_of(plan, arithmetic, tiling); cost < least && tiling.blocks <= max_pixels) {
                least = cost;
                best = tiling;
            }
        }
    }
    need(best.kernel.function != nullptr, "more shared memory for its narrowest tile");
    return best;
}

PackedWeights forward_weights(Planner& plan, const DeformLayout& layout, const Slabs& slabs, MmaKind kind,
                              int tile_filters) {
    const WeightTiles tiles = weight_tiles(plan, layout, kind, tile_filters, filter_sources(plan, layout, tile_filters),
                                           depth_sources(plan, layout, slabs, slabs.vector_values * step_vectors));
    const std::int32_t padded = round_up(layout.group_filters, tile_filters);
    const MapAxis biases = repeated_axis(scattered_axis(layout.group_filters, 1, {{padded, 1}}), layout.groups,
                                         {layout.group_filters, padded});
    return {plan,
            tiles.bytes + std::ssize(biases) * size_of(DType::float32),
            {tiles.map, bias_map(plan.problem.inputs, layout.bias_index, tiles.bytes, biases)}};
}

} // namespace

Enqueue plan_deform_conv(Planner& plan, MmaKind policy) {
    const DeformLayout layout(plan.problem);
    const bool by_warpgroups = policy == MmaKind::warpgroup;
    const MmaKind kind = by_warpgroups ? best_arithmetic(plan, terms_of(layout)) : policy;
    need_arithmetic(plan, kind, terms_of(layout));
    need_slabs(plan, layout);
    const SlabSource source(plan, layout);
    const Tiling tiling = choose_tiling(plan, layout, source.slabs(), {kind, by_warpgroups});
    const ForwardParams fixed{.gemm = {.epilogue = {layout.activation},
                                       .padded_channels = round_up(layout.output.channels, chunk_channels),
                                       .group_filters = layout.group_filters,
                                       .steps = divide_up(source.slabs().depth_vectors(), step_vectors),
                                       .split_steps = tiling.split_steps,
                                       .filter_tiles = Divisor(tiling.filter_tiles),
                                       .groups = Divisor(layout.groups),
                                       .splits = Divisor(tiling.splits)},
                              .bands = BandOrder(layout.output),
                              .sample_stages = tiling.fit.sample_stages};
    // Exact mode publishes whole pixels, which a block can decide only if they leave it at once.
    const bool is_whole = layout.groups * tiling.filter_tiles == 1 && tiling.kernel.filters <= output_filters;
    const bool has_sums = tiling.splits > 1 || (plan.is_exact && plan.is_sparse && !is_whole);
    const std::int64_t split_values = layout.output.pixels() * fixed.gemm.padded_channels;
    const auto sums = plan.reserve<float>(has_sums ? tiling.splits * split_values : 0);
    const std::int64_t resident = std::int64_t{tiling.fit.resident_blocks} * plan.hardware.multiprocessors;
    const Grid grid{dim3(plan.is_sparse ? std::min(tiling.blocks, resident) : tiling.blocks), gemm_threads,
                    tiling.fit.shared_bytes};
    return [=, work = PixelWork(plan),
            weights = forward_weights(plan, layout, source.slabs(), kind, tiling.kernel.filters)](const Run& run) {
        ForwardParams params = fixed;
        GemmParams& gemm = params.gemm;
        params.source = source.get(run);
        const PixelTarget target = gemm.tiles.target = work.begin(run);
        std::tie(gemm.weights, gemm.biases) = weights.with_biases(run);
        gemm.sums = has_sums ? run.at(sums) : nullptr;
        start_kernel(run, tiling.kernel.function, grid, &params);
        if (has_sums) {
            const SumsFormula total{gemm.sums,        split_values, tiling.splits, gemm.padded_channels,
                                    target.numbering, gemm.epilogue};
            const ChunkTask<SumsFormula> task{total, target.view, target.size};
            // A layer whose depth is split has too few pixels for a kernel that shares out whole ones.
            target.is_sparse() ? launch_pixels<float>(run, total, target, target.is_planar())
                               : launch_tasks<float>(run, task, task.count());
        }
    };
}

} // namespace convoy::cuda

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/conv/tiles/halo_layout.hpp"
#include "cuda/plans.hpp"
#include "reference/images/builders.hpp"

#include <algorithm>
#include <bit>

namespace convoy::cuda {
namespace {

constexpr std::int32_t max_filters = 64;

/// A kernel, and how its block divides the shared memory. It has no kernel when none fits.
struct Block {
    KernelFunction<TileConvParams> kernel;
    std::int32_t warpgroups, stages, shared_bytes;
};

Block fit_block(const Planner& plan, std::int32_t filters, std::int32_t fixed_bytes, std::int32_t halo_bytes) {
    if constexpr (hopper_is_built) {
        const auto kernel = tile_conv_kernel(plan.dtype, filters);
        for (int warpgroups = max_warpgroups(filters, static_cast<int>(size_of(plan.dtype))); warpgroups >= 2;
             --warpgroups) {
            for (const int stages : {2, 1}) {
                const std::int32_t bytes = fixed_bytes + warpgroups * stages * halo_bytes;
                if (prepare_kernel(plan.hardware, kernel, warpgroups * warpgroup_threads, bytes) > 0) {
                    return {kernel, warpgroups, stages, bytes};
                }
            }
        }
    }
    return {};
}

/// The weights as [vector of the depth][column of the product], and after them the biases. Of each 8 columns a lane
/// holds two, so the filters are permuted to give it `run_filters` adjacent ones.
std::vector<WeightMap> tile_maps(Descs inputs, const Conv2dOperands& operands, std::span<const WeightVector> depth,
                                 std::int32_t columns) {
    const DType dtype = inputs[0].dtype;
    const TensorDesc& weight = inputs[operands.weight_index()];
    const std::int64_t filters = weight.shape[0], values = vector_bytes / size_of(dtype);
    const std::int64_t run = run_filters(columns, static_cast<int>(size_of(dtype)));
    WeightMap weights{
        .input = operands.weight_index(),
        .format = {.dtype = dtype, .rounds_to_tf32 = dtype == DType::float32},
        .rows = scattered_axis(
            filters, weight.strides[0],
            {{2, values}, {run / 2, 8 * values}, {4, 2 * values}, {columns / (4 * run), 4 * run * values}})};
    const WeightOrder order = filters_as_given(weight);
    for (std::int64_t index = 0; index < std::ssize(depth); ++index) {
        append_vector(weights.columns, order, depth[index], dtype, index * columns * values);
    }
    // A lane reads four of its biases at once.
    MapAxis biases = scattered_axis(filters, 1, {{4, 1}, {run / 4, 16}, {4, 4}, {columns / (4 * run), 4 * run}});
    return {std::move(weights),
            bias_map(inputs, bias_index_of(operands), std::ssize(depth) * columns * vector_bytes, std::move(biases))};
}

} // namespace

Enqueue plan_tile_conv(Planner& plan) {
    const Problem& problem = plan.problem;
    const ConvLayout layout(problem);
    const GemmShape shape = conv_shape(problem.as<Conv2d>(), problem.inputs);
    need_gemm(plan, MmaKind::warpgroup, shape);
    need(layout.groups == 1 && layout.group_filters <= max_filters, "one group of up to ", max_filters, " filters");
    need(tap_count(layout.window) > 1 && has_compact_halo(layout.window), "small windows that overlap");
    need(problem.inputs[0].elements() > 0, "an image that is not empty");
    const std::vector<ChannelVector> vectors = channel_vectors(shape.source_channels, plan.dtype);
    need(std::ssize(vectors) <= HaloParams::max_vectors &&
             std::ssize(vectors) * tap_count(layout.window) <= 2 * TileConvParams::max_steps,
         "fewer taps and channels");
    const HaloLayout halo(layout.window, vectors);
    const auto filters = static_cast<std::int32_t>(std::bit_ceil(std::max<std::uint32_t>(layout.group_filters, 16)));
    const auto weight_bytes = static_cast<std::int32_t>(filters * (halo.depth.size() * vector_bytes + sizeof(float)));
    const Block block = fit_block(plan, filters, weight_bytes + halo.params.table_bytes, halo.params.bytes);
    need(block.kernel != nullptr, "more shared memory for its weights and halos");

    const TileListing<tile_side> work(plan);
    const PackedWeights weights(plan, weight_bytes, tile_maps(problem.inputs, layout.operands, halo.depth, filters));
    TileConvParams fixed{.window = layout.window,
                         .halo = halo.params,
                         .stages = block.stages,
                         .blocks = Divisor(std::min(work.tile_count(), plan.hardware.multiprocessors)),
                         .weight_bytes = weight_bytes,
                         .weights_are_constant = weights.are_constant(),
                         .steps = static_cast<std::int32_t>(halo.low_descriptors.size()),
                         .high_descriptor = halo.high_descriptor};
    fixed.halo.tables = plan.upload(halo.tables);
    std::ranges::copy(halo.low_descriptors, fixed.low_descriptors);
    const Grid grid{dim3(fixed.blocks.value()), dim3(block.warpgroups * warpgroup_threads), block.shared_bytes};
    const auto element_bytes = static_cast<std::int32_t>(size_of(plan.dtype));
    return [=, images = ConvImages(plan, shape)](const Run& run) {
        TileConvParams params = fixed;
        const ConvSources sources = images.get(run);
        std::ranges::transform(vectors, params.halo.vectors, [&](const ChannelVector& vector) {
            const auto [data, pixel_bytes] = sources.images[vector.image];
            return HaloVector{data + vector.image_channel * element_bytes, pixel_bytes, vector.count * element_bytes};
        });
        params.weights = weights.get(run);
        params.epilogue = layout.epilogue(run.inputs);
        const auto [stacks, list] = work.begin(run);
        params.target = {list, view_of(run.output()), stacks.changes.output};
        params.has_whole_pixels = params.target.view.aligned && layout.group_filters == filters;
        start(run, block.kernel, grid, params);
    };
}

} // namespace convoy::cuda

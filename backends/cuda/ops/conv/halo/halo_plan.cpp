#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/conv/halo/halo_tiling.hpp"
#include "cuda/ops/conv/tiles/halo_layout.hpp"
#include "cuda/plans.hpp"
#include "reference/images/builders.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace halo {
namespace {

void need_kernel(const Planner& plan, const GemmShape& shape) {
    const auto& options = plan.problem.as<Conv2d>().options();
    need_gemm(plan, MmaKind::warp, shape);
    need(shape.groups == 1 && std::ssize(shape.source_channels) <= max_sources &&
             std::ranges::min(shape.source_channels) > 0 && plan.problem.inputs[0].elements() > 0,
         "one group, and up to ", max_sources, " images that are not empty");
    need(has_compact_halo(shape.window) && input_extent(shape.window.rows, tile_side) <= max_side &&
             input_extent(shape.window.columns, tile_side) <= max_side,
         "small windows with no gaps between them");
    need(has_activation(ActivationSet::inlined, options.activation) &&
             has_activation(ActivationSet::rectifiers, options.residual_activation),
         "a common activation");
    const std::int64_t tiles = tile_count(shape.output());
    need(tiles <= plan.hardware.multiprocessors || tiles * tile_area <= 3 * shape.output().pixels(),
         "images that fill a third of their tiles");
}

Tiling tiling_for(const Planner& plan, const GemmShape& shape) {
    const auto vectors = static_cast<std::int32_t>(channel_vectors(shape.source_channels, plan.dtype).size());
    const std::optional<Tiling> tiling = choose_tiling(plan.hardware, shape, vectors, plan.is_sparse);
    need(tiling.has_value(), "more shared memory, or fewer filters in a sparse call");
    return tiling.value();
}

/// Declines a layer for which whole tiles save too little over reading each pixel once for each tap.
void need_gain(const Planner& plan, const GemmShape& shape) {
    const ImageSize output = shape.output();
    const auto& [down, across] = shape.window;
    const bool overlaps = tap_count(shape.window) > 1, strides = down.stride > 1 || across.stride > 1;
    const double own_pixels = static_cast<double>(output.pixels()) / plan.hardware.multiprocessors;
    need(!plan.hardware.hopper || (!plan.is_sparse && output.channels <= 32),
         "on Hopper, a dense call with few filters");
    if (plan.is_sparse) {
        // What moves covers whole tiles only in a large image, and listing them costs a launch.
        const auto window_bytes =
            static_cast<double>(shape.group_inputs() * tap_count(shape.window) * size_of(plan.dtype));
        need(overlaps && !strides && std::int64_t{output.height} * output.width >= 1 << 17 &&
                 own_pixels * window_bytes >= 1 << 20,
             "large images, and windows that overlap");
    }
    if (!overlaps) {
        need(own_pixels * output.channels >= 1 << 14, "more work, since it starts more slowly");
        need(std::int64_t{tile_count(output)} * tile_area <= output.pixels() * 3 / 2, "fuller tiles");
    }
    // These are the two that may lack shared memory: a stride's halos are large, and a sparse call has every filter.
    if (strides || plan.is_sparse) {
        const Params p = tiling_for(plan, shape).params;
        need(p.teams * p.team_warps.value() >= max_warps / 2, "more shared memory, to keep half of its warps busy");
    }
}

/// The filters are permuted so that a lane ends with `run_filters` adjacent ones.
std::vector<WeightMap> weight_maps(const Planner& plan, const GemmShape& shape, const Tiling& tiling) {
    const Params& p = tiling.params;
    const Descs inputs = plan.problem.inputs;
    const std::int64_t value_bytes = size_of(plan.dtype), values = vector_bytes / value_bytes, octet = 16 * values;
    const std::int64_t run = run_filters(tiling.warp_filters, static_cast<int>(value_bytes));
    const std::int64_t blocks = p.filter_blocks.value(), block_bytes = std::int64_t{p.units} * p.unit_bytes;
    WeightMap weights{.input = shape.weight,
                      .format = {.dtype = plan.dtype, .rounds_to_tf32 = plan.dtype == DType::float32},
                      .rows = scattered_axis(shape.group_filters, inputs[shape.weight].strides[0],
                                             {{2, values},
                                              {run / 2, octet},
                                              {4, 2 * values},
                                              {tiling.block_filters() / (4 * run), run / 2 * octet},
                                              {blocks, block_bytes / value_bytes}})};
    std::vector<ChannelVector> vectors = channel_vectors(shape.source_channels, plan.dtype);
    vectors.resize(p.vectors);
    const auto& [down, across] = shape.window;
    for (std::int64_t index = 0; index < p.vectors; ++index) {
        for (std::int32_t tap = 0; tap < tap_count(shape.window); ++tap) {
            append_vector(
                weights.columns, shape.weight_order,
                {tap % down.taps, tap / down.taps, vectors[index].weight_channel, vectors[index].count}, plan.dtype,
                (index / 2 * down.taps * across.taps + tap) * p.tap_bytes / value_bytes + index % 2 * 8 * values);
        }
    }
    MapAxis biases = scattered_axis(shape.group_filters, 1, {{blocks * tiling.block_filters(), 1}});
    const std::int32_t last_part = (shape.group_filters - 1) / tiling.warp_filters * tiling.warp_filters;
    if (run == 8 && is_narrow(tiling.warp_filters, shape.group_filters - last_part)) {
        for (MapAxis* filters : {&weights.rows, &biases}) {
            for (const std::int32_t filter : {4, 5, 6, 7, 12, 13, 14, 15}) {
                std::swap((*filters)[last_part + filter].source, (*filters)[last_part + filter + 12].source);
            }
        }
    }
    return {std::move(weights), bias_map(inputs, shape.bias, blocks * block_bytes, std::move(biases))};
}

/// Fills in the sources' sizes. Each run adds their addresses.
void describe_sources(Params& p, const GemmShape& shape, DType dtype) {
    for (std::int32_t first_vector = 0; const std::int32_t channels : shape.source_channels) {
        const auto bytes = static_cast<std::int32_t>(channels * size_of(dtype));
        p.sources[p.source_count++] = {.first_vector = first_vector, .channel_bytes = bytes};
        first_vector += divide_up(bytes, vector_bytes);
    }
}

KernelFunction<Params> kernel_of(DType dtype, int warp_filters) {
    return dtype == DType::float16    ? kernel_for<Float16>(warp_filters)
           : dtype == DType::bfloat16 ? kernel_for<BFloat16>(warp_filters)
                                      : kernel_for<float>(warp_filters);
}

} // namespace
} // namespace halo

bool suits_halo_conv(const Planner& plan) {
    const GemmShape shape = conv_shape(plan.problem.as<Conv2d>(), plan.problem.inputs);
    return is_met([&] {
        halo::need_kernel(plan, shape);
        halo::need_gain(plan, shape);
    });
}

Enqueue plan_halo_conv(Planner& plan) {
    using namespace halo;
    const GemmShape shape = conv_shape(plan.problem.as<Conv2d>(), plan.problem.inputs);
    need_kernel(plan, shape);
    const Tiling tiling = tiling_for(plan, shape);
    const KernelFunction<Params> kernel = kernel_of(plan.dtype, tiling.warp_filters);
    const Grid grid = tiling.grid;
    need(prepare_kernel(plan.hardware, kernel, static_cast<int>(grid.threads.x), grid.shared_bytes) > 0,
         "more shared memory");

    const std::vector<WeightMap> maps = weight_maps(plan, shape, tiling);
    const PackedWeights weights(plan, maps[1].offset + std::ssize(maps[1].columns) * size_of(DType::float32), maps);
    Params fixed = tiling.params;
    fixed.weights_are_constant = weights.are_constant();
    describe_sources(fixed, shape, plan.dtype);
    return [=, layout = ConvLayout(plan.problem), work = TileListing<tile_side>(plan),
            images = ConvImages(plan, shape)](const Run& run) {
        Params params = fixed;
        const ConvSources sources = images.get(run);
        for (int index = 0; index < params.source_count; ++index) {
            params.sources[index].rows = sources.images[index];
        }
        std::tie(params.weights, params.biases) = weights.with_biases(run);
        params.epilogue = layout.epilogue(run.inputs);
        const auto [stacks, list] = work.begin(run);
        params.target = {list, view_of(run.output()), stacks.changes.output};
        start(run, kernel, grid, params);
    };
}

} // namespace convoy::cuda

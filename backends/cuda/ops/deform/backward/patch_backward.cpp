#include "cuda/ops/deform/backward/patch_backward.hpp"

namespace convoy::cuda {
namespace {

int filter_steps(const DeformLayout& layout) { return divide_up(layout.output.channels, step_channels); }

KernelFunction<PatchGradientParams> sample_gradient_kernel(DType dtype, const DeformLayout& layout) {
    if constexpr (hopper_is_built) {
        return patch_sample_gradient_kernel(dtype, filter_steps(layout));
    }
    return nullptr;
}

/// The weight, transposed, with a tile of filters for each step of channels and tap.
GemmShape transposed_weight(const DeformLayout& layout, const Problem& problem) {
    const std::size_t weight = layout.weight_index.value();
    const Shape& sizes = problem.inputs[weight].shape;
    const Shape& strides = problem.inputs[weight].strides;
    WeightOrder order{.channel_stride = strides[0]};
    order.filters.add_outer(step_channels, {{strides[1]}});
    order.filters.add_outer(sizes[3], {{strides[3]}});
    order.filters.add_outer(sizes[2], {{strides[2]}});
    order.filters.add_outer(sizes[1] / step_channels, {{step_channels * strides[1]}});
    return {.window = {{1, 1}, {1, 1}},
            .group_filters = layout.samples.taps * layout.input.channels,
            .source_channels = {layout.output.channels},
            .weight = weight,
            .weight_order = order};
}

} // namespace

void need_patch_gradients(const Planner& plan, const DeformLayout& layout) {
    need(plan.hardware.hopper && size_of(plan.dtype) == 2 && layout.groups == 1,
         "Hopper, a 16-bit type and no groups of weights");
    need(layout.output.channels % 2 == 0 && sample_gradient_kernel(plan.dtype, layout) != nullptr,
         "an even count of filters, up to 256 or from 450 to 512");
    need_box(layout);
}

std::optional<WeightGradientKernel> patch_weight_gradient(DType dtype, const DeformLayout& layout,
                                                          DeformSources& sources) {
    using Block = PatchWeightGradient;
    sources.box = sample_box(layout.samples.window, Block::most_box_pixels);
    if constexpr (hopper_is_built) {
        if (layout.samples.taps % Block::taps == 0 && sources.box.height > 0) {
            return {{.function = patch_weight_gradient_kernel(dtype),
                     .threads = Block::threads,
                     .shared_bytes = Block::fixed_bytes + 2 * sources.box.bytes(),
                     .steps = Block::taps,
                     .needs_patches = true}};
        }
    }
    return std::nullopt;
}

SlabStep plan_patch_sample_gradients(Planner& plan, const DeformLayout& layout, std::int32_t images) {
    const auto kernel = sample_gradient_kernel(plan.dtype, layout);
    PatchGradientParams fixed{.sources = {.box = sample_box(layout.samples.window)},
                              .tiles = pixel_tiles(deform_shape(layout, plan.problem), false),
                              .filters = layout.output.channels,
                              .channel_steps = Divisor(layout.input.channels / step_channels),
                              .group_steps = Divisor(layout.samples.group_channels / step_channels)};
    fixed.tiles.in_patches = true;
    const int shared_bytes = 2 * filter_steps(layout) * step_channels * step_bytes + fixed.sources.box.bytes();
    prepare_kernel(plan.hardware, kernel, gemm_threads, shared_bytes);
    const auto sums = plan.reserve<CornerSums>(std::int64_t{images} * layout.output.height * layout.output.width *
                                               layout.samples.taps * fixed.channel_steps.value());
    const GemmShape shape = transposed_weight(layout, plan.problem);
    const PackedWeights weights = tiled_weights(plan, shape, order_depth(shape, plan.dtype, DepthOrder::cached),
                                                {.deals_filters = true, .tile_filters = step_channels});
    return [=](const Run& run, const SampleSlab& slab) {
        PatchGradientParams params = fixed;
        params.sources.sampled = slab.sampled;
        params.tiles.target.size.images = slab.layout.output.images;
        params.gradient = slab.gradient;
        params.weights = weights.get(run);
        params.columns = slab.columns.rows;
        params.sums = run.at(sums);
        params.fields = slab.fields;
        start(run, kernel, {dim3(params.tiles.count(0) * params.channel_steps.value()), gemm_threads, shared_bytes},
              params);
        if constexpr (hopper_is_built) {
            launch_field_gradients(run, params, slab.columns.view.dtype);
        }
    };
}

} // namespace convoy::cuda

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/conv/tma/tma_planning.hpp"
#include "cuda/plans.hpp"
#include "reference/conv/upsampled_builder.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

/// Fills in the sources' sizes. Each run adds their addresses.
void describe_sources(TmaConvParams& params, const std::vector<Upsampling>& upsampling, const GemmShape& shape) {
    for (TmaSource* source = params.sources; const auto [rows, columns] : upsampling) {
        *source = {.channels = shape.source_channels[params.source_count++],
                   .row_repeats = Divisor(rows),
                   .column_repeats = Divisor(columns),
                   .height = shape.window.rows.input / rows,
                   .width = shape.window.columns.input / columns};
        source->changes_size =
            source == params.sources || source[-1].height != source->height || source[-1].width != source->width;
        ++source;
    }
}

} // namespace

Enqueue plan_tma_conv(Planner& plan) {
    const Problem conv = as_convolution(plan.problem);
    const ConvLayout layout(conv);
    const GemmShape shape = conv_shape(conv.as<Conv2d>(), conv.inputs);
    const std::vector<Upsampling> upsampling = upsampling_of(plan.problem);
    const bool upsamples = !std::ranges::all_of(upsampling, &Upsampling::is_identity);
    const auto residual = layout.operands.residual ? std::optional(layout.operands.residual_index()) : std::nullopt;
    need_gemm(plan, MmaKind::warpgroup, shape);
    need(size_of(plan.dtype) == 2, "a 16-bit type");
    need(shape.groups == 1 && std::ssize(upsampling) <= tma_max_sources && std::ranges::min(shape.source_channels) > 0,
         "one group, and up to ", tma_max_sources, " images that are not empty");
    need(fits_window_map(shape.window), "a smaller window, stride or padding");
    need(!upsamples || tap_count(shape.window) == 1, "a window of one tap to upsample");
    need(has_activation(ActivationSet::inlined, layout.options.activation) &&
             has_activation(ActivationSet::rectifiers, layout.options.residual_activation),
         "a common activation");
    need(has_aligned_pixels(conv.outputs[0]) && (!residual || has_aligned_pixels(conv.inputs[*residual])),
         "an output and a residual whose pixels are a multiple of 16 bytes apart");

    // The TMA unit cannot repeat pixels, so those are always gathered.
    const TmaLaunch launch = choose_tma_launch(plan, shape, layout.options.activation, upsamples);
    const PackedWeights weights = tiled_weights(plan, shape, order_depth(shape, plan.dtype, DepthOrder::source_steps),
                                                {.deals_filters = true, .tile_filters = launch.kernel.filters});
    return [=, work = PixelWork(plan), images = ConvImages(plan, shape)](const Run& run) {
        const ConvSources sources = images.get(run);
        TmaConvParams params{.target = work.begin(run),
                             .output = rows_of(run.output()),
                             .residual = residual ? rows_of(run.inputs[*residual]) : PixelRows{},
                             .activation = layout.options.activation,
                             .residual_activation = layout.options.residual_activation,
                             .window = layout.window,
                             .tiling = launch.tiling,
                             .weights_are_constant = weights.are_constant(),
                             .gathers_below = launch.gathers_below};
        std::tie(params.weights, params.biases) = weights.with_biases(run);
        describe_sources(params, upsampling, shape);
        for (int index = 0; index < params.source_count; ++index) {
            params.sources[index].rows = sources.images[index];
            if (upsamples || reinterpret_cast<std::uintptr_t>(sources.images[index].data) % vector_bytes != 0) {
                params.gathers_below = max_pixels + 1;
            } else {
                params.maps[index] = window_map(params.sources[index], shape.images, layout.window, launch.tiling);
            }
        }
        start(run, launch.kernel.function, {dim3(launch.blocks), tma_threads, launch.shared_bytes}, params);
    };
}

} // namespace convoy::cuda

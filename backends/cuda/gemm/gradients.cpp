#include "cuda/gemm/gradients.hpp"

#include "cuda/general/general_kernels.hpp"

namespace convoy::cuda {

void need_gradients(const Planner& plan, const GemmShape& forward) {
    need(!plan.is_exact, "fast mode, since it sums in an order of its own");
    need_gemm(plan, plan.dtype == DType::float32 ? MmaKind::fma : MmaKind::warp, forward);
}

Enqueue plan_gradients(Planner& plan, std::vector<GradientStep> steps, std::optional<std::size_t> bias) {
    const ImageSize size = size_of_image(plan.problem.inputs[0].shape);
    if (const auto output = gradient_output(plan, bias)) {
        const ChannelTotals totals = plan_channel_totals(plan, plan.dtype, size);
        steps.emplace_back([totals, index = *output](const Run& run, const AlignedPixels& gradient) {
            totals(run, gradient.rows, data_of(run.output(index)), run.output(index).strides()[0]);
        });
    }
    const AlignedImage given(plan, 0, AlignedImage::Address::aligned);
    const std::optional<std::size_t> forward_output = plan.problem.as<Backward>().forward_output_index();
    const Activation activation = plan.problem.as<Backward>().activation();
    return [=, steps = std::move(steps)](const Run& run) {
        const AlignedPixels gradient = forward_output ? given.copy(run) : given.get(run);
        if (forward_output) {
            const OutputGradient source{view_of(run.inputs[0]), view_of(run.inputs[*forward_output]),
                                        activation.kind == ActivationKind::leaky_relu, activation.alpha};
            launch_pixels<float>(run, ActivatedGradient{source, size.channels}, padded_target(gradient, size),
                                 source.gradient.channel_stride > 1);
        }
        for (const GradientStep& step : steps) {
            step(run, gradient);
        }
    };
}

WeightGradient::WeightGradient(Planner& plan, const GemmShape& forward, const void* kernel) : kernel_(kernel) {
    const auto element_bytes = static_cast<std::int32_t>(size_of(plan.dtype));
    const Depth depth = order_depth(forward, plan.dtype, DepthOrder::cached);
    const PixelTiles tiles = pixel_tiles(forward, false);
    const std::int32_t tile_count = tiles.count(static_cast<std::int32_t>(forward.output().pixels()));
    const std::int32_t filter_tiles = divide_up(forward.group_filters * element_bytes, gradient_filter_bytes);
    const std::int32_t split_blocks = depth.steps * filter_tiles * forward.groups;
    const std::int32_t resident =
        prepare_kernel(plan.hardware, kernel_, gemm_threads, gradient_shared_bytes) * plan.hardware.multiprocessors;
    params_ = {.tiles = tiles,
               .vectors = plan.upload(depth.inputs),
               .group_filters = forward.group_filters,
               .split_tiles = divide_up(tile_count, larger(resident / split_blocks, 1)),
               .steps = Divisor(depth.steps),
               .filter_tiles = Divisor(filter_tiles),
               .groups = Divisor(forward.groups)};
    total_ = {.vectors = plan.upload(depth.weights),
              .splits = divide_up(tile_count, params_.split_tiles),
              .halves = gradient_halves(element_bytes),
              .groups = forward.groups,
              .filter_tiles = filter_tiles,
              .steps = depth.steps,
              .group_filters = forward.group_filters,
              .vector_values = vector_bytes / element_bytes};
    grid_ = {dim3(split_blocks * total_.splits), dim3(gemm_threads), gradient_shared_bytes};
    sums_ = plan.reserve<float>(total_.count() * total_.splits * total_.halves);
}

void WeightGradient::multiply(const Run& run, const void* params, const Tensor& output) const {
    start_kernel(run, kernel_, grid_, params);
    WeightGradientTotal total = total_;
    total.sums = run.at(sums_);
    total.output = view_of(output);
    launch_tasks<float>(run, total, total.count());
}

ChannelTotals plan_channel_totals(Planner& plan, DType dtype, const ImageSize& size) {
    const std::int64_t runs = blocks_for(size.pixels(), ChannelSums::run_length);
    const Scratch<float> even = plan.reserve<float>(runs * size.channels);
    const Scratch<float> odd =
        plan.reserve<float>(std::int64_t{blocks_for(runs, ChannelSums::run_length)} * size.channels);
    return [=](const Run& run, const PixelRows& image, TypedData totals, std::int64_t stride) {
        ChannelSums task{.rows = {const_cast<char*>(image.data), dtype},
                         .row_count = size.pixels(),
                         .row_stride = image.pixel_bytes / size_of(dtype),
                         .channels = size.channels,
                         .sum_channel_stride = 1};
        for (int level = 0; task.runs() > 1; ++level) {
            task.sums = {run.at(level % 2 == 0 ? even : odd), DType::float32};
            launch_tasks<float>(run, task, task.runs() * task.channels);
            task.rows = task.sums;
            task.row_count = task.runs();
            task.row_stride = task.channels;
        }
        task.sums = totals;
        task.sum_channel_stride = stride;
        launch_tasks<float>(run, task, task.channels);
    };
}

} // namespace convoy::cuda

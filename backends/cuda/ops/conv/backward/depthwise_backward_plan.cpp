#include "cuda/gemm/gradients.hpp"
#include "cuda/general/general_kernels.hpp"
#include "cuda/ops/conv/backward/depthwise_gradients.hpp"
#include "cuda/plans.hpp"
#include "reference/gradients/gradient_builders.hpp"

namespace convoy::cuda {
namespace {

constexpr std::size_t image_index = Backward::input_index(0);

/// A weight [C, 1, kH, kW] as one image of C channels.
ImageView filters_as_channels(ImageView weight) {
    return {weight.data, 0, weight.image_stride, weight.row_stride, weight.column_stride, weight.dtype};
}

ImageSize window_size(const ConvBackwardLayout& layout) {
    return {1, layout.groups, layout.window.rows.taps, layout.window.columns.taps};
}

GradientStep plan_image_gradient(Planner& plan, const ConvBackwardLayout& layout, std::size_t output) {
    const Scratch<> window = plan.reserve(aligned_bytes(plan.dtype, window_size(layout)));
    const ImageSize size = size_of_image(plan.problem.inputs[image_index].shape);
    const Divisor chunks(divide_up(layout.groups, chunk_channels));
    return [=](const Run& run, const AlignedPixels& gradient) {
        ImageView weights = aligned_pixels(run.at(window), gradient.view.dtype, window_size(layout)).view;
        weights.aligned = layout.groups % chunk_channels == 0; // The copy leaves the gaps between pixels unwritten.
        copy_image(run, filters_as_channels(view_of(run.inputs[layout.weight_index])), weights, window_size(layout));
        const DepthwiseImageGradient task{gradient.view, weights, view_of(run.output(output)), layout.window,
                                          layout.groups, chunks,  PixelNumbering(size)};
        launch_tasks<float>(run, task, size.pixels() * chunks.value());
    };
}

/// Makes an image of the window's size for each run of output pixels, and adds those up.
GradientStep plan_weight_gradient(Planner& plan, const ConvBackwardLayout& layout, std::size_t output) {
    const ImageSize window = window_size(layout);
    const auto runs = static_cast<std::int32_t>(blocks_for(layout.output.pixels(), DepthwiseWeightSums::run_length));
    const std::int64_t channels = layout.groups, values = window.pixels() * channels;
    const Scratch<float> sums = plan.reserve<float>(runs * values), total = plan.reserve<float>(values);
    const ChannelTotals add_up =
        plan_channel_totals(plan, DType::float32, {runs, static_cast<std::int32_t>(values), 1, 1});
    return [=, image = AlignedImage(plan, image_index)](const Run& run, const AlignedPixels& gradient) {
        ImageView view{run.at(sums), values, 1, channels * window.width, channels, DType::float32, channels % 4 == 0};
        const DepthwiseWeightSums task{.gradient = gradient.view,
                                       .input = image.get(run).view,
                                       .sums = view,
                                       .window = layout.window,
                                       .channels = layout.groups,
                                       .pixels = static_cast<std::int32_t>(layout.output.pixels()),
                                       .chunks = Divisor(divide_up(layout.groups, chunk_channels)),
                                       .taps = PixelNumbering(window),
                                       .numbering = PixelNumbering(layout.output)};
        launch_tasks<float>(run, task, runs * window.pixels() * task.chunks.value());
        add_up(run, {static_cast<const char*>(view.data), static_cast<std::int32_t>(values * 4)},
               {run.at(total), DType::float32}, 1);
        view.data = run.at(total);
        copy_image(run, view, filters_as_channels(view_of(run.output(output))), window);
    };
}

} // namespace

Enqueue plan_depthwise_backward(Planner& plan) {
    plan.need_fast_mode();
    const ConvBackwardLayout layout(plan.problem);
    need(layout.group_inputs == 1 && layout.group_filters == 1 && layout.images == 1,
         "one filter for each channel of one image");
    // This keeps the tasks' indices within 31 bits.
    const auto inputs = static_cast<double>(size_of_image(plan.problem.inputs[image_index].shape).pixels());
    const auto outputs = static_cast<double>(layout.output.pixels());
    const double sums = (outputs / DepthwiseWeightSums::run_length + 32) * tap_count(layout.window);
    need(outputs > 0 && divide_up(layout.groups, chunk_channels) * std::max({inputs, outputs, sums}) <= max_pixels,
         "some pixels, and fewer than 2^31");
    std::vector<GradientStep> steps;
    if (const auto output = gradient_output(plan, image_index)) {
        steps.push_back(plan_image_gradient(plan, layout, *output));
    }
    if (const auto output = gradient_output(plan, layout.weight_index)) {
        steps.push_back(plan_weight_gradient(plan, layout, *output));
    }
    return plan_gradients(plan, steps, layout.bias_index);
}

} // namespace convoy::cuda

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gradients.hpp"
#include "cuda/plans.hpp"
#include "reference/involution/involution_formulas.hpp"

#include <convoy/ops/conv2d_backward.hpp>

namespace convoy::cuda {
namespace {

/// The input's positions `first + i * stride` along an axis. Their gradient is a convolution at stride 1 of the
/// output's gradient, by the taps that reach them, flipped. There may be none.
struct Phase {
    Phase(const WindowAxis& axis, std::int32_t position) : first(position) {
        const TapWalk walk = backward_walk(axis, position);
        const std::int32_t taps = walk.tap < axis.taps ? divide_up(axis.taps - walk.tap, walk.tap_step) : 0;
        last_tap = walk.tap + (taps - 1) * walk.tap_step;
        tap_step = walk.tap_step;
        window = {.input = axis.output,
                  .output = divide_up(axis.input - position, axis.stride),
                  .taps = taps,
                  .dilation = -walk.source_step,
                  .padding = -walk.source - (taps - 1) * walk.source_step};
    }

    std::int32_t first, last_tap, tap_step;
    WindowAxis window;
};

std::vector<Phase> phases_of(const WindowAxis& axis) {
    std::vector<Phase> phases;
    for (std::int32_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
        phases.emplace_back(axis, first);
    }
    return phases;
}

/// For `channels` input channels from `first` on. With several groups, those are all of them.
GemmShape image_gradient_shape(const Problem& problem, const GemmShape& forward, const Phase& rows,
                               const Phase& columns, std::int32_t first, std::int32_t channels) {
    const std::size_t weight = Backward::input_index(forward.weight);
    const Shape& strides = problem.inputs[weight].strides;
    WeightOrder order{.origin = first * strides[1] + rows.last_tap * strides[2] + columns.last_tap * strides[3],
                      .row_stride = -rows.tap_step * strides[2],
                      .column_stride = -columns.tap_step * strides[3],
                      .channel_stride = strides[0]};
    order.filters.add_outer(channels / forward.groups, {{strides[1]}});
    order.filters.add_outer(forward.groups, {{forward.group_filters * strides[0]}});
    return {.window = {rows.window, columns.window},
            .images = forward.images,
            .groups = forward.groups,
            .group_filters = channels / forward.groups,
            .source_channels = {forward.output().channels},
            .weight = weight,
            .weight_order = order};
}

/// Plans the pixels of the gradient in `output` that lie whole strides from `first`. They share their taps.
GradientStep plan_phase(Planner& plan, const GemmShape& shape, Window forward, std::size_t output, Pixel first) {
    need_gradients(plan, shape);
    const bool has_taps = tap_count(shape.window) > 0;
    const auto gemm = has_taps ? std::optional(conv_gemm(plan, shape, best_mma_kind(plan, shape))) : std::nullopt;
    const float* zero = has_taps ? nullptr : plan.upload(std::vector{0.0F});
    return [=, window = shape.window, size = shape.output()](const Run& run, const AlignedPixels& gradient) {
        ImageView view = view_of(run.output(output));
        view.data = static_cast<std::byte*>(view.data) + view.offset(first) * size_of(view.dtype);
        view.row_stride *= forward.rows.stride;
        view.column_stride *= forward.columns.stride;
        gemm ? (*gemm)(run, ConvSources{window, {gradient.rows}}, dense_target(view, size))
             : copy_image(run, {const_cast<float*>(zero)}, view, size);
    };
}

} // namespace

Enqueue plan_conv_backward(Planner& plan) {
    const auto& op = plan.problem.as<Conv2dBackward>();
    const GemmShape forward = conv_shape(op.forward(), op.forward_inputs(plan.problem.inputs));
    const std::vector<std::int32_t>& channels = forward.source_channels;
    need(forward.groups == 1 || channels.size() == 1, "one group, or one image");
    need_gradients(plan, forward);
    std::vector<GradientStep> steps;
    for (std::int32_t image = 0, first = 0; image < std::ssize(channels); first += channels[image++]) {
        if (const auto output = op.gradient_index(image)) {
            need(std::ssize(steps) + std::int64_t{forward.window.rows.stride} * forward.window.columns.stride <= 1024,
                 "at most 1,024 launches for the images' gradients");
            for (const Phase& rows : phases_of(forward.window.rows)) {
                for (const Phase& columns : phases_of(forward.window.columns)) {
                    const GemmShape shape =
                        image_gradient_shape(plan.problem, forward, rows, columns, first, channels[image]);
                    steps.push_back(plan_phase(plan, shape, forward.window, *output, {0, rows.first, columns.first}));
                }
            }
        }
    }
    if (const auto output = op.gradient_index(forward.weight)) {
        const ConvImages images(plan, forward, Backward::input_index(0));
        const WeightGradient sums(plan, forward, conv_weight_gradient_kernel(plan.dtype));
        steps.emplace_back([=, index = *output](const Run& run, const AlignedPixels& gradient) {
            sums(run, gradient.rows, images.get(run), run.output(index));
        });
    }
    return plan_gradients(plan, steps,
                          forward.bias ? std::optional(Backward::input_index(*forward.bias)) : std::nullopt);
}

} // namespace convoy::cuda

#include "cuda/ops/conv/conv_plans.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/gemm/gradients.hpp"
#include "reference/involution/involution_formulas.hpp"

#include <convoy/ops/conv2d_backward.hpp>

namespace convoy::cuda {
namespace {

GemmShape forward_shape(const Problem& problem) {
    const auto& op = problem.as<Conv2dBackward>();
    return conv_shape(op.forward(), op.forward_inputs(problem.inputs));
}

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

/// One phase of rows and columns of one image's gradient.
struct ImagePart {
    std::size_t output;
    Pixel first;
    GemmShape shape;

    bool has_taps() const { return shape.window.rows.taps > 0 && shape.window.columns.taps > 0; }
};

std::vector<ImagePart> image_parts(const Problem& problem, const GemmShape& forward) {
    std::vector<ImagePart> parts;
    for (std::int32_t image = 0, first = 0; image < std::ssize(forward.source_channels);
         first += forward.source_channels[image++]) {
        if (const auto output = problem.as<Conv2dBackward>().gradient_index(image)) {
            for (const Phase& rows : phases_of(forward.window.rows)) {
                for (const Phase& columns : phases_of(forward.window.columns)) {
                    parts.push_back(
                        {*output,
                         {0, rows.first, columns.first},
                         image_gradient_shape(problem, forward, rows, columns, first, forward.source_channels[image])});
                }
            }
        }
    }
    return parts;
}

class ConvBackwardPlan final : public CudaPlan {
public:
    ConvBackwardPlan(Device& device, const Problem& problem, const GemmShape& forward)
        : CudaPlan(device, problem), window_(forward.window), gradient_(*this, problem) {
        keep_constants(problem);
        const auto& op = problem.as<Conv2dBackward>();
        const DType dtype = problem.inputs[0].dtype;
        for (const ImagePart& part : image_parts(problem, forward)) {
            std::optional<Gemm>& gemm = image_gradients_.emplace_back(part, std::nullopt).second;
            if (part.has_taps()) {
                const MmaKind policy = best_mma_kind(hardware_of(device), problem, part.shape);
                gemm.emplace(*this, problem, part.shape, policy, conv_kernels(policy, dtype));
            } else if (!zero_) {
                zero_ = device.upload(HostTensor(DType::float32, {1}));
            }
        }
        if (const auto output = op.gradient_index(forward.weight)) {
            weight_.emplace(WeightPart{
                *output, ConvImages(*this, op.forward_inputs(problem.inputs).first(forward.source_channels.size())),
                WeightGradient(*this, dtype, forward, {conv_weight_gradient_kernel(dtype)})});
        }
        if (const auto output = forward.bias ? op.gradient_index(*forward.bias) : std::nullopt) {
            bias_.emplace(*output, BiasGradient(*this, problem.inputs[0]));
        }
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const AlignedPixels gradient = gradient_.get(launch, inputs, arguments);
        for (const auto& [part, gemm] : image_gradients_) {
            ImageView view = view_of(arguments.outputs[part.output]);
            view.data = static_cast<std::byte*>(view.data) + view.offset(part.first) * size_of(view.dtype);
            view.row_stride *= window_.rows.stride;
            view.column_stride *= window_.columns.stride;
            if (gemm) {
                GemmParamsWith<ConvSources> params{.sources = {part.shape.window, {gradient.rows}}};
                gemm->run(launch, inputs, arguments, dense_target(view, part.shape.output()), {}, params);
            } else {
                copy_image(launch, {zero_.data()}, view, part.shape.output());
            }
        }
        if (weight_) {
            const ConvSources sources =
                weight_->images.sources(launch, window_, inputs, Backward::input_index(0), arguments);
            weight_->sums.run(launch, arguments, gradient.rows, sources, arguments.outputs[weight_->output]);
        }
        if (bias_) {
            bias_->second.run(launch, arguments, gradient.rows, arguments.outputs[bias_->first]);
        }
    }

    struct WeightPart {
        std::size_t output;
        ConvImages images;
        WeightGradient sums;
    };

    Window window_;
    AlignedGradient gradient_;
    std::vector<std::pair<ImagePart, std::optional<Gemm>>> image_gradients_;
    Tensor zero_;
    std::optional<WeightPart> weight_;
    std::optional<std::pair<std::size_t, BiasGradient>> bias_;
};

} // namespace

Offer offer_conv_backward(Device& device, const Problem& problem) {
    const GemmShape forward = forward_shape(problem);
    if (forward.groups > 1 && forward.source_channels.size() > 1) {
        return Offer::decline("groups over several images");
    }
    const auto& op = problem.as<Conv2dBackward>();
    std::int64_t phases = 0;
    for (std::size_t image = 0; image < forward.source_channels.size(); ++image) {
        phases +=
            op.gradient_index(image) ? std::int64_t{forward.window.rows.stride} * forward.window.columns.stride : 0;
    }
    if (phases > 1024) {
        return Offer::decline("the images' gradients would take over 1,024 launches");
    }
    if (const auto reason = why_no_gradients(hardware_of(device), problem, forward)) {
        return Offer::decline(*reason);
    }
    for (const ImagePart& part : image_parts(problem, forward)) {
        if (const auto reason = why_no_gradients(hardware_of(device), problem, part.shape)) {
            return Offer::decline(*reason);
        }
    }
    return std::make_shared<ConvBackwardPlan>(device, problem, forward);
}

} // namespace convoy::cuda

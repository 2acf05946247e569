#include "cuda/conv_plans.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/gemm/gradients.hpp"

#include <convoy/ops/conv2d_backward.hpp>

namespace convoy::cuda {
namespace {

GemmShape forward_shape(const Problem& problem) {
    const auto& op = problem.as<Conv2dBackward>();
    return conv_shape(op.forward(), op.forward_inputs(problem.inputs));
}

/// An input's gradient is a convolution at stride 1, with flipped taps, of the output's gradient with zeros between its
/// pixels.
WindowAxis transposed(const WindowAxis& axis) {
    return {.input = (axis.output - 1) * axis.stride + 1,
            .output = axis.input,
            .taps = axis.taps,
            .dilation = axis.dilation,
            .padding = (axis.taps - 1) * axis.dilation - axis.padding};
}

/// For `channels` input channels from `first` on. With several groups, those are all of them.
GemmShape image_gradient_shape(const Problem& problem, const GemmShape& forward, std::int32_t first,
                               std::int32_t channels) {
    const std::size_t weight = Backward::input_index(forward.weight);
    const Shape& strides = problem.inputs[weight].strides;
    const auto& [rows, columns] = forward.window;
    WeightOrder order{.origin = first * strides[1] + (rows.taps - 1) * strides[2] + (columns.taps - 1) * strides[3],
                      .row_stride = -strides[2],
                      .column_stride = -strides[3],
                      .channel_stride = strides[0]};
    order.filters.add_outer(channels / forward.groups, {{strides[1]}});
    order.filters.add_outer(forward.groups, {{forward.group_filters * strides[0]}});
    return {.window = {transposed(rows), transposed(columns)},
            .images = forward.images,
            .groups = forward.groups,
            .group_filters = channels / forward.groups,
            .source_channels = {forward.output().channels},
            .weight = weight,
            .weight_order = order};
}

class ConvBackwardPlan final : public CudaPlan {
public:
    ConvBackwardPlan(Device& device, const Problem& problem, const GemmShape& forward)
        : CudaPlan(device, problem), window_(forward.window), gradient_(*this, problem) {
        keep_constants(problem);
        const auto& op = problem.as<Conv2dBackward>();
        const DType dtype = problem.inputs[0].dtype;
        for (std::int32_t image = 0, first = 0; image < std::ssize(forward.source_channels);
             first += forward.source_channels[image++]) {
            if (const auto output = op.gradient_index(image)) {
                const GemmShape shape = image_gradient_shape(problem, forward, first, forward.source_channels[image]);
                const GemmEngine engine = best_engine(hardware_of(device), problem, shape);
                image_gradients_.push_back({*output, Gemm(*this, problem, shape, engine, conv_kernels(engine, dtype))});
            }
        }
        if (!image_gradients_.empty() && (window_.rows.stride > 1 || window_.columns.stride > 1)) {
            spread_size_ = {forward.images, forward.output().channels, transposed(window_.rows).input,
                            transposed(window_.columns).input};
            spread_ = reserve_scratch(aligned_bytes(dtype, spread_size_));
        }
        if (const auto output = op.gradient_index(forward.weight)) {
            weight_.emplace(WeightPart{
                *output, ConvImages(*this, op.forward_inputs(problem.inputs).first(forward.source_channels.size())),
                WeightGradient(*this, dtype, forward, conv_weight_gradient_kernel(dtype))});
        }
        if (const auto output = forward.bias ? op.gradient_index(*forward.bias) : std::nullopt) {
            bias_.emplace(*output, BiasGradient(*this, problem.inputs[0]));
        }
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const AlignedPixels gradient = gradient_.get(launch, inputs, arguments);
        GemmParamsWith<ConvSources> params{
            .sources = {.window = {transposed(window_.rows), transposed(window_.columns)}}};
        params.sources.images[0] = spread_ ? spread(launch, gradient, arguments, *spread_) : gradient.rows;
        for (const auto& [index, gemm] : image_gradients_) {
            const Tensor& output = arguments.outputs[index];
            gemm.run(launch, inputs, arguments, dense_target(view_of(output), size_of_image(output.shape())), {},
                     params);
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

    PixelRows spread(const Launch& launch, const AlignedPixels& gradient, const Arguments& arguments,
                     std::int64_t offset) const {
        const AlignedPixels whole =
            aligned_pixels(scratch_at<void>(arguments, offset), gradient.view.dtype, spread_size_);
        cuda::check(cudaMemsetAsync(whole.view.data, 0, aligned_bytes(whole.view.dtype, spread_size_), launch.stream),
                    "clear scratch");
        ImageView strided = whole.view;
        strided.row_stride *= window_.rows.stride;
        strided.column_stride *= window_.columns.stride;
        const ImageSize size{spread_size_.images, spread_size_.channels, window_.rows.output, window_.columns.output};
        copy_image(launch, gradient.view, strided, size);
        return whole.rows;
    }

    struct WeightPart {
        std::size_t output;
        ConvImages images;
        WeightGradient sums;
    };

    Window window_;
    AlignedGradient gradient_;
    std::vector<std::pair<std::size_t, Gemm>> image_gradients_;
    ImageSize spread_size_{};
    std::optional<std::int64_t> spread_;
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
    bool spreads = false;
    for (std::size_t image = 0; image < forward.source_channels.size(); ++image) {
        spreads |= op.gradient_index(image).has_value();
    }
    if (spreads && std::int64_t{forward.window.rows.stride} * forward.window.columns.stride > 16) {
        return Offer::decline("an image's gradient at this stride would be mostly products of zeros");
    }
    const auto channels =
        static_cast<std::int32_t>(problem.inputs[Backward::input_index(forward.weight)].shape[1]) * forward.groups;
    for (const GemmShape& shape : {forward, image_gradient_shape(problem, forward, 0, channels)}) {
        if (const auto reason = why_no_gradients(hardware_of(device), problem, shape)) {
            return Offer::decline(*reason);
        }
    }
    return std::make_shared<ConvBackwardPlan>(device, problem, forward);
}

} // namespace convoy::cuda

#include "cuda/gemm/gradients.hpp"
#include "cuda/general/general_kernels.hpp"
#include "cuda/ops/conv/backward/depthwise_gradients.hpp"
#include "cuda/ops/conv/conv_plans.hpp"
#include "reference/gradients/gradient_builders.hpp"

namespace convoy::cuda {
namespace {

constexpr std::size_t image_index = Backward::input_index(0);

/// A weight [C, 1, kH, kW] as one image of C channels.
ImageView filters_as_channels(ImageView weight) {
    return {weight.data, 0, weight.image_stride, weight.row_stride, weight.column_stride, weight.dtype};
}

/// An image of the window's size for each run of output pixels.
ImageSize size_of_sums(const ConvBackwardLayout& layout) {
    const std::int64_t runs = divide_up<std::int64_t>(layout.output.pixels(), DepthwiseWeightSums::run_length);
    return {static_cast<std::int32_t>(runs), layout.groups, layout.window.rows.taps, layout.window.columns.taps};
}

class DepthwiseBackwardPlan final : public CudaPlan {
public:
    DepthwiseBackwardPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), layout_(problem), backward_(problem), gradient_(*this, problem),
          window_size_(size_of_sums(layout_)), chunks_(divide_up(layout_.groups, chunk_channels)) {
        keep_constants(problem);
        window_size_.images = 1;
        window_ = reserve_scratch(aligned_bytes(DType::float32, window_size_));
        if (backward_.wants(layout_.weight_index)) {
            const ImageSize sums = size_of_sums(layout_);
            weight_.emplace(WeightPart{
                AlignedImage(*this, problem.inputs[image_index]), reserve_scratch(sums.pixels() * sums.channels * 4),
                BiasGradient(*this, TensorDesc::contiguous(DType::float32, {sums.images, window_values(), 1, 1}))});
        }
        if (backward_.wants(layout_.bias_index)) {
            bias_.emplace(*this, problem.inputs[0]);
        }
    }

private:
    struct WeightPart {
        AlignedImage image;
        std::int64_t sums;
        BiasGradient total;
    };

    std::int64_t window_values() const { return window_size_.pixels() * window_size_.channels; }

    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const AlignedPixels gradient = gradient_.get(launch, inputs, arguments);
        if (backward_.wants(image_index)) {
            run_image(launch, inputs, arguments, gradient.view);
        }
        if (weight_) {
            run_weight(launch, inputs, arguments, gradient.view, *weight_);
        }
        if (const auto output = backward_.output_for(layout_.bias_index); output && bias_) {
            bias_->run(launch, arguments, gradient.rows, arguments.outputs[*output]);
        }
    }

    void run_image(const Launch& launch, const Inputs& inputs, const Arguments& arguments,
                   const ImageView& gradient) const {
        AlignedPixels weights = aligned_pixels(scratch_at<void>(arguments, window_), gradient.dtype, window_size_);
        weights.view.aligned =
            layout_.groups % chunk_channels == 0; // The copy leaves the gaps between pixels unwritten.
        copy_image(launch, filters_as_channels(view_of(inputs[layout_.weight_index])), weights.view, window_size_);
        const ImageSize size = size_of_image(inputs[image_index].shape());
        const DepthwiseImageGradient task{gradient,
                                          weights.view,
                                          backward_.gradient_of(image_index, arguments),
                                          layout_.window,
                                          layout_.groups,
                                          chunks_,
                                          PixelNumbering(size)};
        launch_tasks<float>(launch, task, size.pixels() * chunks_.value());
    }

    void run_weight(const Launch& launch, const Inputs& inputs, const Arguments& arguments, const ImageView& gradient,
                    const WeightPart& part) const {
        const std::int64_t channels = layout_.groups;
        ImageView sums{scratch_at<void>(arguments, part.sums), window_values(), 1, channels * window_size_.width,
                       channels};
        sums.aligned = channels % 4 == 0;
        const DepthwiseWeightSums task{.gradient = gradient,
                                       .input = part.image.get(launch, inputs[image_index], arguments).view,
                                       .sums = sums,
                                       .window = layout_.window,
                                       .channels = layout_.groups,
                                       .pixels = static_cast<std::int32_t>(layout_.output.pixels()),
                                       .chunks = chunks_,
                                       .taps = PixelNumbering(window_size_),
                                       .numbering = PixelNumbering(layout_.output)};
        launch_tasks<float>(launch, task, size_of_sums(layout_).pixels() * chunks_.value());
        ImageView total = sums;
        total.data = scratch_at<void>(arguments, window_);
        part.total.run(launch, arguments,
                       {static_cast<const char*>(sums.data), static_cast<std::int32_t>(window_values() * 4)},
                       {total.data, DType::float32}, 1);
        copy_image(launch, total, filters_as_channels(backward_.gradient_of(layout_.weight_index, arguments)),
                   window_size_);
    }

    ConvBackwardLayout layout_;
    BackwardLayout backward_;
    AlignedGradient gradient_;
    ImageSize window_size_;
    Divisor chunks_;
    std::int64_t window_ = 0; ///< In the scratch: first the weights, and then their gradient.
    std::optional<WeightPart> weight_;
    std::optional<BiasGradient> bias_;
};

} // namespace

Offer offer_depthwise_backward(Device& device, const Problem& problem) {
    if (problem.options.mode == Mode::exact || needs_double(problem)) {
        return Offer::decline("fast mode only, and no float64");
    }
    const ConvBackwardLayout layout(problem);
    if (layout.group_inputs != 1 || layout.group_filters != 1 || layout.images != 1) {
        return Offer::decline("not one filter for each channel of one image");
    }
    // These keep the tasks' indices within 31 bits.
    const double chunks = divide_up(layout.groups, chunk_channels);
    const double taps = static_cast<double>(layout.window.rows.taps) * layout.window.columns.taps;
    const auto inputs = static_cast<double>(size_of_image(problem.inputs[image_index].shape).pixels());
    const auto outputs = static_cast<double>(layout.output.pixels());
    const double tasks = chunks * std::max({inputs, outputs, (outputs / DepthwiseWeightSums::run_length + 32) * taps});
    if (outputs == 0 || tasks > static_cast<double>(max_pixels)) {
        return Offer::decline("no pixels, or too many");
    }
    return std::make_shared<DepthwiseBackwardPlan>(device, problem);
}

} // namespace convoy::cuda

#include "cuda/offers.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/general/general_plans.hpp"
#include "cuda/ops/conv/conv_plans.hpp"
#include "cuda/ops/conv/depthwise/depthwise.hpp"
#include "cuda/ops/conv/one_by_one/conv_1x1.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "cuda/runtime/packed_weights.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "reference/images/builders.hpp"

namespace convoy::cuda {
namespace {

ConvEpilogue numbered_epilogue(const ConvLayout& layout, const Inputs& inputs) {
    ConvEpilogue epilogue = layout.epilogue(inputs);
    if (layout.operands.residual) {
        epilogue.residual = numbered_view(inputs[layout.operands.residual_index()]);
    }
    return epilogue;
}

ImageView bias_view(const Tensor& bias) { return bias ? channel_view_of(bias) : ImageView(); }

class DepthwisePlan final : public CudaPlan {
public:
    DepthwisePlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem),
          padded_channels_(round_up(layout_.groups, chunk_channels)) {
        keep_images(*this, problem, layout_.operands);
        const DepthwisePacking shape{.dtype = problem.inputs[0].dtype,
                                     .channels = layout_.groups,
                                     .padded_channels = padded_channels_,
                                     .row_taps = layout_.window.rows.taps,
                                     .column_taps = layout_.window.columns.taps};
        const auto pack = [shape](const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
            DepthwisePacking packing = shape;
            packing.weight = view_of(weight);
            packing.bias = bias_view(bias);
            packing.packed = packed;
            launch_tasks<float>(launch, packing, packing.count());
        };
        const std::int64_t bytes = padded_channels_ * 4LL + (shape.count() - padded_channels_) * size_of(shape.dtype);
        weights_ = {*this, problem, layout_.operands.weight_index(), bias_index_of(layout_.operands), bytes, pack};
        const void* kernel = packed_depthwise_kernel(shape.dtype, shape.column_taps);
        if (kernel != nullptr && are_packed(problem, &layout_.operands) &&
            prepare_packed_kernel(hardware_of(device), kernel, bytes)) {
            packed_kernel_ = kernel;
            staged_bytes_ = static_cast<std::int32_t>(bytes);
        }
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        DepthwiseParams layer{view_of(inputs[0]),
                              {weights_.get(launch, inputs, arguments), staged_bytes_, !weights_.are_constant()},
                              padded_channels_,
                              layout_.window,
                              layout_.epilogue(inputs)};
        const MaskedTarget target = work_.begin(launch, arguments);
        if (packed_kernel_ == nullptr || !layer.input.aligned) {
            launch_depthwise(launch, layer, target);
            return;
        }
        layer.input = numbered_view(inputs[0]);
        layer.epilogue = numbered_epilogue(layout_, inputs);
        start_packed(launch, packed_kernel_,
                     PackedDepthwiseParams{packed_shares(launch, target, arguments, staged_bytes_), layer});
    }

    ConvLayout layout_;
    MaskWork work_;
    std::int32_t padded_channels_;
    PackedWeights weights_;
    const void* packed_kernel_ = nullptr;
    std::int32_t staged_bytes_ = 0;
};

class Conv1x1Plan final : public CudaPlan {
public:
    Conv1x1Plan(Device& device, const Problem& problem, const Conv1x1Shape& shape)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem), shape_(shape) {
        keep_images(*this, problem, layout_.operands);
        const auto pack = [shape](const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
            pack_conv_1x1(launch, shape, view_of(weight), bias_view(bias), packed);
        };
        weights_ = {
            *this, problem, layout_.operands.weight_index(), bias_index_of(layout_.operands), shape.packed_bytes(),
            pack};
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const StagedConstants packed{weights_.get(launch, inputs, arguments),
                                     static_cast<std::int32_t>(shape_.packed_bytes()), !weights_.are_constant()};
        const ImageView input = numbered_view(inputs[0]);
        const Conv1x1Params params{.shares = packed_shares(launch, work_.begin(launch, arguments), arguments,
                                                           packed.bytes, Conv1x1Shape::unit_pixels),
                                   .input = {static_cast<const char*>(input.data),
                                             static_cast<std::int32_t>(input.column_stride * size_of(input.dtype))},
                                   .packed = packed,
                                   .channel_bytes = shape_.channel_bytes(),
                                   .rounds = shape_.rounds(),
                                   .biases_at = static_cast<std::int32_t>(shape_.weight_bytes()),
                                   .filter_groups = Divisor(shape_.filter_groups()),
                                   .epilogue = numbered_epilogue(layout_, inputs)};
        start_packed(launch, conv_1x1_kernel(shape_.dtype), params);
    }

    ConvLayout layout_;
    MaskWork work_;
    Conv1x1Shape shape_;
    PackedWeights weights_;
};

bool keeps_pixels(const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
}

} // namespace

Offer offer_depthwise(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (layout.group_inputs != 1 || layout.group_filters != 1 || layout.operands.images != 1) {
        return Offer::decline("not one filter for each channel of one image");
    }
    if (needs_double(problem)) {
        return Offer::decline("no float64");
    }
    if (const auto reason = too_many_pixels(problem.outputs[0])) {
        return Offer::decline(*reason);
    }
    return std::make_shared<DepthwisePlan>(device, problem);
}

Offer offer_conv_1x1(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (!keeps_pixels(layout.window.rows) || !keeps_pixels(layout.window.columns) || layout.groups != 1 ||
        layout.operands.images != 1) {
        return Offer::decline("not a plain 1x1 convolution of one image");
    }
    const Hardware& hardware = hardware_of(device);
    if (const auto reason =
            why_no_gemm(MmaKind::warp, hardware, problem, conv_shape(problem.as<Conv2d>(), problem.inputs))) {
        return Offer::decline(*reason);
    }
    if (!are_packed(problem, &layout.operands)) {
        return Offer::decline("needs channels-last images, and an input with aligned pixels");
    }
    if (hardware.hopper && size_of(problem.inputs[0].dtype) == 2 && !problem.options.sparse) {
        return Offer::decline("a dense layer is quicker through the TMA unit");
    }
    const Conv1x1Shape shape{problem.inputs[0].dtype, layout.group_inputs, layout.group_filters};
    const std::int64_t unit_bytes =
        std::int64_t{divide_up(shape.filters, chunk_channels)} * chunk_bytes(shape.dtype) * Conv1x1Shape::unit_pixels;
    // A sparse run saves the launches of a list. A dense one of a wider layer is quicker as a tiled product.
    const std::int64_t most_bytes = (problem.options.sparse ? 96 : 16) << 10;
    if (shape.packed_bytes() > most_bytes || (problem.options.sparse && unit_bytes > held_value_bytes) ||
        !prepare_packed_kernel(hardware, conv_1x1_kernel(shape.dtype), shape.packed_bytes())) {
        return Offer::decline("too many weights or filters");
    }
    return std::make_shared<Conv1x1Plan>(device, problem, shape);
}

} // namespace convoy::cuda

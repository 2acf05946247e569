#include "cuda/offers.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/general/general_plans.hpp"
#include "cuda/ops/conv/conv_plans.hpp"
#include "cuda/ops/conv/depthwise/depthwise.hpp"
#include "cuda/ops/conv/one_by_one/conv_1x1.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "cuda/weights/packed_weights.hpp"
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

/// The biases as [padded channel], and after them the weights as [tap][padded channel].
std::vector<WeightMap> depthwise_maps(Descs inputs, const Conv2dOperands& operands, std::int64_t padded_channels) {
    const TensorDesc& weight = inputs[operands.weight_index()];
    const auto channels = [&](std::int64_t stride) {
        return scattered_axis(weight.shape[0], stride, {{padded_channels, 1}});
    };
    return {bias_map(inputs, bias_index_of(operands), 0, channels(1)),
            {.input = operands.weight_index(),
             .offset = padded_channels * size_of(DType::float32),
             .format = {.dtype = inputs[0].dtype},
             .rows = taps_axis(weight, padded_channels),
             .columns = channels(weight.strides[0])}};
}

/// The weights as vectors [filter group][round][octet][lane], and after them the biases. The filters are permuted so
/// that a lane ends with 8 adjacent ones.
std::vector<WeightMap> conv_1x1_maps(Descs inputs, const Conv2dOperands& operands, const Conv1x1Shape& shape) {
    const Shape& strides = inputs[operands.weight_index()].strides;
    const std::int64_t vector = vector_bytes / size_of(shape.dtype), octet = 32 * vector, round = 4 * octet;
    const std::int64_t groups = shape.filter_groups(), rounds = shape.rounds();
    return {{.input = operands.weight_index(),
             .format = {.dtype = shape.dtype, .rounds_to_tf32 = shape.dtype == DType::float32},
             .rows = scattered_axis(shape.filters, strides[0],
                                    {{2, 4 * vector}, {4, octet}, {4, 8 * vector}, {groups, rounds * round}}),
             .columns = scattered_axis(shape.channels, strides[1], {{4 * vector, 1}, {rounds, round}})},
            bias_map(inputs, bias_index_of(operands), shape.weight_bytes(),
                     scattered_axis(shape.filters, 1, {{groups * Conv1x1Shape::unit_filters, 1}}))};
}

class DepthwisePlan final : public CudaPlan {
public:
    DepthwisePlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem),
          padded_channels_(round_up(layout_.groups, chunk_channels)) {
        keep_images(*this, problem, layout_.operands);
        const DType dtype = problem.inputs[0].dtype;
        const std::int64_t taps = std::int64_t{layout_.window.rows.taps} * layout_.window.columns.taps;
        const std::int64_t bytes = padded_channels_ * (size_of(DType::float32) + taps * size_of(dtype));
        weights_ = {*this, problem, bytes, depthwise_maps(problem.inputs, layout_.operands, padded_channels_)};
        const void* kernel = packed_depthwise_kernel(dtype, layout_.window.columns.taps);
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
                     PackedDepthwiseParams{packed_partition(launch, target, arguments, staged_bytes_), layer});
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
        weights_ = {*this, problem, shape.packed_bytes(), conv_1x1_maps(problem.inputs, layout_.operands, shape)};
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const StagedConstants packed{weights_.get(launch, inputs, arguments),
                                     static_cast<std::int32_t>(shape_.packed_bytes()), !weights_.are_constant()};
        const ImageView input = numbered_view(inputs[0]);
        const Conv1x1Params params{.partition = packed_partition(launch, work_.begin(launch, arguments), arguments,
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

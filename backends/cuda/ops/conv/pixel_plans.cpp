#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/conv/depthwise/depthwise.hpp"
#include "cuda/ops/conv/one_by_one/conv_1x1.hpp"
#include "cuda/plans.hpp"
#include "cuda/sparse/packed_pixels.hpp"
#include "reference/images/builders.hpp"

namespace convoy::cuda {
namespace {

bool are_packed(const Problem& problem, const Conv2dOperands& operands) {
    return cuda::are_packed(problem) &&
           (!operands.residual || has_numbered_pixels(problem.inputs[operands.residual_index()]));
}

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

bool keeps_pixels(const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
}

} // namespace

Enqueue plan_depthwise(Planner& plan) {
    const Problem& problem = plan.problem;
    const ConvLayout layout(problem);
    need(layout.group_inputs == 1 && layout.group_filters == 1 && layout.operands.images == 1 && !plan.in_double,
         "one filter for each channel of one image, and no float64");
    need_countable_pixels(problem.outputs[0]);
    const std::int32_t padded_channels = round_up(layout.groups, chunk_channels);
    const std::int64_t bytes =
        padded_channels * (size_of(DType::float32) + tap_count(layout.window) * size_of(plan.dtype));
    const PackedWeights weights(plan, bytes, depthwise_maps(problem.inputs, layout.operands, padded_channels));
    const auto kernel = packed_depthwise_kernel(plan.dtype, layout.window.columns.taps);
    const bool is_packed =
        kernel != nullptr && are_packed(problem, layout.operands) && prepare_packed_kernel(plan, kernel, bytes);
    return [=, work = MaskWork(plan)](const Run& run) {
        const StagedConstants packed{weights.get(run), static_cast<std::int32_t>(bytes), !weights.are_constant()};
        DepthwiseParams layer{view_of(run.inputs[0]), packed, padded_channels, layout.window,
                              layout.epilogue(run.inputs)};
        if (!is_packed || !layer.input.aligned) {
            launch_depthwise(run, layer, work.begin(run));
            return;
        }
        layer.input = numbered_view(run.inputs[0]);
        layer.epilogue = numbered_epilogue(layout, run.inputs);
        const PixelPartition partition = packed_partition(run, work.begin(run), packed.bytes);
        start(run, kernel, partition.grid(packed_threads), {partition, layer});
    };
}

Enqueue plan_conv_1x1(Planner& plan) {
    const Problem& problem = plan.problem;
    const ConvLayout layout(problem);
    need(keeps_pixels(layout.window.rows) && keeps_pixels(layout.window.columns) && layout.groups == 1 &&
             layout.operands.images == 1,
         "a plain 1x1 convolution of one image");
    need_gemm(plan, MmaKind::warp, conv_shape(problem.as<Conv2d>(), problem.inputs));
    need(are_packed(problem, layout.operands), "channels-last images, and an input with aligned pixels");
    need(plan.is_sparse || !plan.hardware.hopper || size_of(plan.dtype) != 2,
         "a sparse call, since a dense one is quicker through the TMA unit");
    const Conv1x1Shape shape{plan.dtype, layout.group_inputs, layout.group_filters};
    const auto kernel = conv_1x1_kernel(plan.dtype);
    const std::int64_t unit_bytes =
        std::int64_t{divide_up(shape.filters, chunk_channels)} * chunk_bytes(shape.dtype) * Conv1x1Shape::unit_pixels;
    // A sparse run saves the launches of a list. A dense one of a wider layer is quicker as a tiled product.
    need(shape.packed_bytes() <= (plan.is_sparse ? 96 : 16) << 10 &&
             (!plan.is_sparse || unit_bytes <= held_value_bytes) &&
             prepare_packed_kernel(plan, kernel, shape.packed_bytes()),
         "fewer weights or filters");
    const PackedWeights weights(plan, shape.packed_bytes(), conv_1x1_maps(problem.inputs, layout.operands, shape));
    return [=, work = MaskWork(plan)](const Run& run) {
        const StagedConstants packed{weights.get(run), static_cast<std::int32_t>(shape.packed_bytes()),
                                     !weights.are_constant()};
        const Conv1x1Params params{.partition =
                                       packed_partition(run, work.begin(run), packed.bytes, Conv1x1Shape::unit_pixels),
                                   .input = rows_of(run.inputs[0]),
                                   .packed = packed,
                                   .channel_bytes = shape.channel_bytes(),
                                   .rounds = shape.rounds(),
                                   .biases_at = static_cast<std::int32_t>(shape.weight_bytes()),
                                   .filter_groups = Divisor(shape.filter_groups()),
                                   .epilogue = numbered_epilogue(layout, run.inputs)};
        start(run, kernel, params.partition.grid(packed_threads), params);
    };
}

} // namespace convoy::cuda

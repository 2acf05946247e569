#include "reference/attention/attention_builder.hpp"

#include <convoy/ops/attention.hpp>

namespace convoy::portable {
namespace {

static_assert(AttentionTask::max_biases == Attention::max_biases && AttentionTask::key_block == Attention::key_block &&
              AttentionTask::least_exponent == Attention::least_exponent);

/// Counts the axes from the last, which is 1. One that is missing has a size of 1.
std::int64_t size_from_end(const TensorDesc& desc, std::size_t axis) {
    return axis <= desc.rank() ? desc.shape[desc.rank() - axis] : 1;
}

/// Likewise `head_axis` and `row_axis` count from the last.
HeadMatrices matrices_of(const TensorDesc& desc, std::size_t head_axis, std::size_t row_axis, std::int64_t heads) {
    const auto stride = [&](std::size_t axis) {
        return size_from_end(desc, axis) > 1 ? desc.strides[desc.rank() - axis] : 0;
    };
    return {.values = {nullptr, desc.dtype},
            .outer_stride = stride(5),
            .inner_stride = stride(4),
            .head_stride = stride(head_axis),
            .row_stride = stride(row_axis),
            .column_stride = stride(1),
            .sharing_heads = static_cast<std::int32_t>(heads / size_from_end(desc, head_axis))};
}

} // namespace

AttentionBuilder::AttentionBuilder(Device& /*device*/, const Problem& problem) {
    const TensorDesc &output = problem.outputs[0], &key = problem.inputs[1];
    task_.outer = size_from_end(output, 5);
    task_.inner = size_from_end(output, 4);
    task_.queries = static_cast<std::int32_t>(size_from_end(output, 3));
    task_.heads = static_cast<std::int32_t>(size_from_end(output, 2));
    task_.value_channels = static_cast<std::int32_t>(size_from_end(output, 1));
    task_.keys = static_cast<std::int32_t>(size_from_end(key, 3));
    task_.key_channels = static_cast<std::int32_t>(size_from_end(key, 1));

    const auto of_tokens = [&](const TensorDesc& desc) { return matrices_of(desc, 2, 3, task_.heads); };
    task_.output = of_tokens(output);
    task_.query = of_tokens(problem.inputs[0]);
    task_.key = of_tokens(key);
    task_.value = of_tokens(problem.inputs[2]);
    for (const TensorDesc& bias : std::span(problem.inputs).subspan(Attention::first_bias)) {
        task_.biases[task_.bias_count++] = matrices_of(bias, 3, 2, task_.heads);
    }

    const AttentionOptions& options = problem.as<Attention>().options();
    task_.scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(task_.key_channels)));
    task_.zeroes_masked_rows = options.zeroes_masked_rows;
}

AttentionTask AttentionBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    AttentionTask task = task_;
    task.output.values = data_of(arguments.outputs[0]);
    task.query.values = data_of(inputs[0]);
    task.key.values = data_of(inputs[1]);
    task.value.values = data_of(inputs[2]);
    for (int index = 0; index < task.bias_count; ++index) {
        task.biases[index].values = data_of(inputs[Attention::first_bias + index]);
    }
    return task;
}

} // namespace convoy::portable

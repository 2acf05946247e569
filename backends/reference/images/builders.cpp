#include "reference/images/builders.hpp"

#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>
#include <numeric>

namespace convoy::portable {
namespace {

ElementwiseFormula elementwise_function(const Op& op) {
    if (const auto* binary = dynamic_cast<const Binary*>(&op)) {
        return {.kind = binary->kind(), .activation = binary->activation()};
    }
    const auto* activate = dynamic_cast<const Activate*>(&op);
    return {.activation = activate != nullptr ? activate->activation() : Activation()};
}

} // namespace

ConvLayout::ConvLayout(const Problem& problem)
    : options(problem.as<Conv2d>().options()), operands(problem.as<Conv2d>().operands()),
      window(problem.as<Conv2d>().window(problem.inputs)), groups(static_cast<std::int32_t>(options.groups)),
      group_inputs(static_cast<std::int32_t>(problem.inputs[operands.weight_index()].shape[1])),
      group_filters(static_cast<std::int32_t>(problem.outputs[0].shape[1]) / groups) {}

ConvEpilogue ConvLayout::epilogue(const Inputs& inputs) const {
    return {options.activation, operands.residual ? view_of(inputs[operands.residual_index()]) : ImageView(),
            options.residual_activation};
}

ConvFormula ConvBuilder::bind(const Inputs& inputs) const {
    const Conv2dOperands& operands = layout_.operands;
    return {.input = joined_view_of(inputs, operands.images),
            .weight = view_of(inputs[operands.weight_index()]),
            .bias = operands.bias ? channel_view_of(inputs[operands.bias_index()]) : ImageView(),
            .window = layout_.window,
            .group_inputs = layout_.group_inputs,
            .group_filters = layout_.group_filters,
            .epilogue = layout_.epilogue(inputs)};
}

PoolBuilder::PoolBuilder(Device& /*device*/, const Problem& problem) {
    const auto& op = problem.as<Pool2d>();
    formula_.window = op.window(problem.inputs);
    formula_.takes_maximum = op.options().kind == PoolKind::max;
    formula_.counts_padding = op.options().kind == PoolKind::average_with_padding;
}

PoolFormula PoolBuilder::bind(const Inputs& inputs) const {
    PoolFormula formula = formula_;
    formula.input = view_of(inputs[0]);
    return formula;
}

ResampleBuilder::ResampleBuilder(Device& device, const Problem& problem) {
    const auto upload = [&](const AxisSampling& axis) {
        const auto* indices = tables_.emplace_back(upload_table(device, axis.indices)).data<std::int32_t>();
        const auto* weights = tables_.emplace_back(upload_table(device, axis.weights)).data<float>();
        return ResampleFormula::Axis{indices, weights, axis.taps};
    };
    const Resample2dOptions& options = problem.as<Resample2d>().options();
    formula_ = {.rows = upload(options.rows), .columns = upload(options.columns), .fill = options.fill};
}

ResampleFormula ResampleBuilder::bind(const Inputs& inputs) const {
    ResampleFormula formula = formula_;
    formula.input = view_of(inputs[0]);
    return formula;
}

ShuffleBuilder::ShuffleBuilder(Device& device, const Problem& problem) {
    const Shuffle2dOptions& options = problem.as<Shuffle2d>().options();
    const Shape& strides = problem.inputs[0].strides;
    std::vector<std::int64_t> offsets;
    offsets.reserve(options.sources.size());
    for (const ShuffleSource& source : options.sources) {
        offsets.push_back(source.channel * strides[1] + source.row * strides[2] + source.column * strides[3]);
    }
    offsets_ = upload_table(device, offsets);
    formula_ = {.offsets = offsets_.data<std::int64_t>(),
                .input_block = static_cast<std::int32_t>(options.input_block),
                .output_block = static_cast<std::int32_t>(options.output_block),
                .channels = size_of_image(problem.outputs[0].shape).channels};
}

ShuffleFormula ShuffleBuilder::bind(const Inputs& inputs) const {
    ShuffleFormula formula = formula_;
    formula.input = view_of(inputs[0]);
    return formula;
}

ElementwiseBuilder::ElementwiseBuilder(Device& /*device*/, const Problem& problem)
    : is_binary_(problem.op.name() == Binary::op_name), formula_(elementwise_function(problem.op)) {}

ElementwiseFormula ElementwiseBuilder::bind(const Inputs& inputs) const {
    return {view_of(inputs[0]), is_binary_ ? view_of(inputs[1]) : ImageView(), formula_.kind, formula_.activation};
}

ElementwiseTaskBuilder::ElementwiseTaskBuilder(Device& /*device*/, const Problem& problem)
    : is_binary_(problem.inputs.size() == 2) {
    const ElementwiseFormula function = elementwise_function(problem.op);
    task_.kind = function.kind;
    task_.activation = function.activation;

    const TensorDesc& output = problem.outputs[0];
    const Shape a = broadcast(problem.inputs.front(), output.shape).strides;
    const Shape b = broadcast(problem.inputs.back(), output.shape).strides;
    std::vector<std::size_t> axes(output.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](std::size_t axis) { return output.strides[axis]; });
    for (const std::size_t axis : axes) {
        task_.index.add_outer(output.shape[axis], {{output.strides[axis], a[axis], b[axis]}});
    }
}

ElementwiseTask ElementwiseTaskBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    ElementwiseTask task = task_;
    task.output = data_of(arguments.outputs[0]);
    task.a = data_of(inputs[0]);
    task.b = is_binary_ ? data_of(inputs[1]) : TypedData();
    return task;
}

} // namespace convoy::portable

#include "reference/deform/deform_builders.hpp"

namespace convoy::portable {

DeformLayout::DeformLayout(const Problem& problem) {
    const auto* backward = dynamic_cast<const Backward*>(&problem.op);
    const Op& op = backward != nullptr ? backward->forward() : problem.op;
    const Descs inputs = backward != nullptr ? backward->forward_inputs(problem.inputs) : Descs(problem.inputs);
    image_index = backward != nullptr ? Backward::input_index(0) : 0;
    offset_index = image_index + 1;
    input = size_of_image(inputs[0].shape);
    output = size_of_image(backward != nullptr ? problem.inputs[0].shape : problem.outputs[0].shape);
    offset_channels = size_of_image(inputs[1].shape).channels;

    if (const auto* convolution = dynamic_cast<const DeformConv2d*>(&op)) {
        const DeformConv2dGeometry geometry = convolution->geometry(inputs);
        const std::int32_t taps = geometry.window.rows.taps * geometry.window.columns.taps;
        samples = {
            .window = geometry.window, .groups = geometry.offset_groups, .taps = taps, .removed_tap = taps, .scale = 1};
        groups = geometry.groups;
        group_inputs = input.channels / groups;
        group_filters = output.channels / groups;
        activation = convolution->options().activation;
        weight_index = image_index + DeformConv2dOperands::weight_index;
        if (convolution->operands().mask) {
            mask_index = image_index + DeformConv2dOperands::mask_index;
        }
        if (convolution->operands().bias) {
            bias_index = image_index + convolution->operands().bias_index();
        }
    } else {
        const auto& aggregation = dynamic_cast<const DeformAggregate&>(op);
        const DeformAggregateOptions& options = aggregation.options();
        const auto taps = static_cast<std::int32_t>(options.taps());
        samples = {.window = aggregation.window(inputs),
                   .groups = static_cast<std::int32_t>(options.groups),
                   .taps = taps,
                   .aggregates = true,
                   .packed = aggregation.operands().packed,
                   .removed_tap = options.remove_center ? taps / 2 : taps,
                   .scale = options.offset_scale};
        mask_index = samples.packed ? offset_index : image_index + DeformAggregateOperands::mask_index;
    }
    samples.group_channels = input.channels / samples.groups;
}

SampleField DeformLayout::field(const Inputs& inputs) const {
    return {samples, view_of(inputs[offset_index]), mask_index ? view_of(inputs[*mask_index]) : ImageView()};
}

Filters DeformLayout::filters(const Inputs& inputs) const {
    return {weight_index ? view_of(inputs[*weight_index]) : ImageView(), inputs[image_index].dtype(), group_inputs,
            group_filters};
}

bool samples_changes(const Problem& problem) {
    const std::string_view op = problem.op.name();
    return problem.options.sparse && (op == DeformConv2d::op_name || op == DeformAggregate::op_name);
}

DeformConvFormula DeformConvBuilder::bind(const Inputs& inputs) const {
    const ImageView bias = layout_.bias_index ? channel_view_of(inputs[*layout_.bias_index]) : ImageView();
    return {view_of(inputs[0]), layout_.field(inputs), layout_.filters(inputs), bias, layout_.activation};
}

AggregateFormula AggregateBuilder::bind(const Inputs& inputs) const {
    return {view_of(inputs[0]), layout_.field(inputs)};
}

} // namespace convoy::portable

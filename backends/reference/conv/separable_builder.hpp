#pragma once

#include "reference/conv/separable_formula.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/separable_conv2d.hpp>

namespace convoy::portable {

class SeparableBuilder {
public:
    SeparableBuilder(Device& /*device*/, const Problem& problem)
        : options_(problem.as<SeparableConv2d>().options()), operands_(problem.as<SeparableConv2d>().operands()),
          window_(problem.as<SeparableConv2d>().window(problem.inputs)) {}

    SeparableFormula bind(const Inputs& inputs) const {
        const auto stage = [&](std::size_t index) {
            return SeparableFormula::Stage{view_of(inputs[index]), channel_view_of(inputs[index + 1])};
        };
        const ImageView residual = operands_.residual ? view_of(inputs[operands_.residual_index()]) : ImageView();
        return {.input = view_of(inputs[0]),
                .expansion = operands_.expansion ? stage(1) : SeparableFormula::Stage{},
                .depthwise = stage(operands_.depthwise_index()),
                .projection = stage(operands_.projection_index()),
                .expansion_activation = options_.expansion_activation,
                .depthwise_activation = options_.depthwise_activation,
                .window = window_,
                .channels = size_of_image(inputs[0].shape()).channels,
                .hidden = static_cast<std::int32_t>(inputs[operands_.depthwise_index()].shape()[0]),
                .epilogue = {options_.activation, residual, options_.residual_activation}};
    }

private:
    SeparableConv2dOptions options_;
    SeparableConv2dOperands operands_;
    Window window_;
};

} // namespace convoy::portable

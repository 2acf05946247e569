#include <convoy/ops/separable_conv2d.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {
namespace {

/// Checks a weight and the bias after it, and returns the filters.
std::int64_t filters_of(const char* stage, Descs inputs, std::size_t index, std::int64_t channels, bool is_depthwise) {
    const char* op = SeparableConv2d::op_name;
    const TensorDesc& weight = inputs[index];
    const TensorDesc& bias = inputs[index + 1];
    require_floating(op, weight);
    require_floating(op, bias);
    const Shape& shape = weight.shape;
    const bool fits = weight.rank() == 4 && shape[0] >= 1 && shape[0] <= max_extent &&
                      (is_depthwise ? shape[0] == channels && shape[1] == 1 : shape == Shape{shape[0], channels, 1, 1});
    require(fits, op, ": the ", stage, " weight ", weight, " does not fit the ", channels, " channels before it");
    require(bias.shape == Shape{shape[0]}, op, ": the ", stage, " bias ", bias, " does not fit the weight ", weight);
    return shape[0];
}

} // namespace

Window SeparableConv2d::window(Descs inputs) const {
    const Shape& weight = inputs[operands_.depthwise_index()].shape;
    return make_window(op_name, inputs[0], {weight[2], weight[3]}, options().stride, options().padding,
                       options().dilation);
}

std::vector<TensorDesc> SeparableConv2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, operands_.count());
    require_image(op_name, inputs[0]);
    require(operands_.expansion || options().expansion_activation.is_identity(), op_name,
            ": an expansion's activation needs an expansion");
    const std::int64_t channels = inputs[0].shape[1];
    const std::int64_t hidden = operands_.expansion ? filters_of("expansion's", inputs, 1, channels, false) : channels;
    filters_of("depthwise", inputs, operands_.depthwise_index(), hidden, true);
    const std::int64_t filters = filters_of("projection's", inputs, operands_.projection_index(), hidden, false);

    const Window geometry = window(inputs);
    TensorDesc output =
        laid_out_like(inputs[0], {inputs[0].shape[0], filters, geometry.rows.output, geometry.columns.output});
    if (operands_.residual) {
        const TensorDesc& residual = inputs[operands_.residual_index()];
        require(residual.dtype == output.dtype && residual.shape == output.shape, op_name, ": the residual is ",
                residual, " but the output is ", output);
    } else {
        require(options().residual_activation.is_identity(), op_name, ": a residual activation needs a residual");
    }
    return {std::move(output)};
}

void SeparableConv2d::check_options(Descs inputs, const PlanOptions& options) const {
    const Options& own = this->options();
    for (const Activation& each :
         {own.expansion_activation, own.depthwise_activation, own.activation, own.residual_activation}) {
        require_reproducible(op_name, each, inputs[0].dtype, options);
    }
}

std::optional<Reach> SeparableConv2d::reach(Descs inputs, std::size_t input) const {
    if (input == 0) {
        return window_reach(window(inputs));
    }
    if (operands_.residual && input == operands_.residual_index()) {
        return pointwise_reach(inputs[input].shape, inputs[input].shape);
    }
    return std::nullopt;
}

std::int64_t SeparableConv2d::flops(Descs inputs) const {
    const auto [rows, columns] = window(inputs);
    const auto weights = [&](std::size_t index) { return static_cast<double>(inputs[index].elements()); };
    const double expanding = operands_.expansion ? weights(1) * rows.input * columns.input : 0;
    const double rest =
        (weights(operands_.depthwise_index()) + weights(operands_.projection_index())) * rows.output * columns.output;
    return static_cast<std::int64_t>(
        std::min(2 * static_cast<double>(inputs[0].shape[0]) * (expanding + rest), 0x1p62));
}

} // namespace convoy

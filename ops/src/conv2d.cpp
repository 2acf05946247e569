#include <convoy/ops/conv2d.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

Window Conv2d::window(Descs inputs) const {
    const Shape& weight = inputs[operands_.weight_index()].shape;
    return make_window(op_name, inputs[0], {weight[2], weight[3]}, options().stride, options().padding,
                       options().dilation);
}

std::vector<TensorDesc> Conv2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, operands_.count());
    const std::int64_t channels = concatenated_channels(op_name, inputs.first(operands_.images));
    const std::int64_t groups = options().groups;
    const TensorDesc& weight = inputs[operands_.weight_index()];
    require_floating(op_name, weight);
    require(weight.rank() == 4 && weight.shape[0] >= 1 && weight.shape[0] <= max_extent, op_name,
            ": the weight must be [Co, C / groups, kH, kW], not ", weight);
    const std::int64_t filters = weight.shape[0];
    require(groups >= 1 && channels % groups == 0 && filters % groups == 0, op_name, ": ", groups,
            " groups do not divide ", channels, " input and ", filters, " output channels");
    require(weight.shape[1] == channels / groups, op_name, ": the weight ", weight, " does not fit the input ",
            inputs[0], ", which has ", channels, " channels in ", groups, " groups");

    const Window geometry = window(inputs);
    TensorDesc output =
        laid_out_like(inputs[0], {inputs[0].shape[0], filters, geometry.rows.output, geometry.columns.output});
    if (operands_.bias) {
        const TensorDesc& bias = inputs[operands_.bias_index()];
        require_floating(op_name, bias);
        require(bias.shape == Shape{filters}, op_name, ": the bias ", bias, " does not fit the weight ", weight);
    }
    if (operands_.residual) {
        const TensorDesc& residual = inputs[operands_.residual_index()];
        require(residual.dtype == output.dtype && residual.shape == output.shape, op_name, ": the residual is ",
                residual, " but the output is ", output);
    } else {
        require(options().residual_activation.is_identity(), op_name, ": a residual activation needs a residual");
    }
    return {std::move(output)};
}

void Conv2d::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, this->options().activation, inputs[0].dtype, options);
    require_reproducible(op_name, this->options().residual_activation, inputs[0].dtype, options);
}

std::optional<Reach> Conv2d::reach(Descs inputs, std::size_t input) const {
    if (input < operands_.images) {
        return window_reach(window(inputs));
    }
    if (operands_.residual && input == operands_.residual_index()) {
        return pointwise_reach(inputs[input].shape, inputs[input].shape);
    }
    return std::nullopt;
}

std::int64_t Conv2d::flops(Descs inputs) const {
    const Window geometry = window(inputs);
    const double count = 2.0 * static_cast<double>(inputs[operands_.weight_index()].elements()) *
                         static_cast<double>(inputs[0].shape[0]) * geometry.rows.output * geometry.columns.output;
    return static_cast<std::int64_t>(std::min(count, 0x1p62));
}

} // namespace convoy

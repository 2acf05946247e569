#include "activation_checks.hpp"
#include "optional_inputs.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

Shape output_shape(const TensorDesc& image, const Window& window, std::int64_t channels) {
    return {image.shape[0], channels, window.rows.output, window.columns.output};
}

/// Checks an offset or a mask, which has these channels for each output pixel.
void require_field(std::string_view op, const char* role, const TensorDesc& field, const TensorDesc& image,
                   const Window& window, std::int64_t channels) {
    require(field.dtype == image.dtype || field.dtype == DType::float32, op, ": the ", role, " is ", field,
            " but must be float32 or have the type of the image ", image);
    const Shape expected = output_shape(image, window, channels);
    require(field.shape == expected, op, ": the ", role, " is ", field, " but the image ", image, " needs ",
            to_string(expected));
    require_image(op, field);
}

/// For the image, which is input 0, and for an offset or a mask.
Reach reach_of(const Window& window, Descs inputs, std::size_t input) {
    if (input != 0) {
        return pointwise_reach(inputs[input].shape, inputs[input].shape);
    }
    const auto anywhere = [](const WindowAxis& axis) {
        return AxisReach{std::vector(axis.output, Span{0, axis.input})};
    };
    return {anywhere(window.rows), anywhere(window.columns)};
}

std::int64_t flops_for(const TensorDesc& image, const Window& window, double multiply_adds_per_pixel) {
    const double pixels = static_cast<double>(image.shape[0]) * window.rows.output * window.columns.output;
    return static_cast<std::int64_t>(std::min(2 * multiply_adds_per_pixel * pixels, 0x1p61));
}

std::vector<bool> flags_of(const DeformConv2dOperands& operands, const DeformConv2dGradients& wanted) {
    std::vector<bool> flags{wanted.image, wanted.offset, wanted.weight};
    if (operands.mask) {
        flags.push_back(wanted.mask);
    }
    if (operands.bias) {
        flags.push_back(wanted.bias);
    }
    return flags;
}

std::vector<bool> flags_of(const DeformAggregateOperands& operands, const DeformAggregateGradients& wanted) {
    std::vector<bool> flags{wanted.image, wanted.offset, wanted.mask};
    flags.resize(operands.count());
    return flags;
}

} // namespace

DeformConv2dGeometry DeformConv2d::geometry(Descs inputs) const {
    require_input_count(op_name, inputs, operands_.count());
    const TensorDesc& image = inputs[DeformConv2dOperands::image_index];
    const TensorDesc& offset = inputs[DeformConv2dOperands::offset_index];
    const TensorDesc& weight = inputs[DeformConv2dOperands::weight_index];
    require_image(op_name, image);
    require_floating(op_name, weight);
    require(weight.rank() == 4 && weight.shape[0] >= 1 && weight.shape[0] <= max_extent && weight.shape[1] >= 1,
            op_name, ": the weight must be [Co, C / groups, kH, kW], not ", weight);
    const std::int64_t channels = image.shape[1];
    const std::int64_t groups = channels / weight.shape[1];
    require(channels % weight.shape[1] == 0 && weight.shape[0] % groups == 0, op_name, ": the weight ", weight,
            " does not fit the image ", image, " in any number of groups");
    const Window window = make_window(op_name, image, {weight.shape[2], weight.shape[3]}, options().stride,
                                      options().padding, options().dilation);

    const std::int64_t taps = weight.shape[2] * weight.shape[3];
    require(offset.rank() == 4 && offset.shape[1] >= 1 && offset.shape[1] % (2 * taps) == 0, op_name, ": the offset ",
            offset, " must be [N, 2 * OG * ", taps, ", Ho, Wo] for the weight ", weight);
    const std::int64_t offset_groups = offset.shape[1] / (2 * taps);
    require(channels % offset_groups == 0, op_name, ": the offset ", offset, " has ", offset_groups,
            " offset groups, which do not divide the channels of the image ", image);
    require_field(op_name, "offset", offset, image, window, offset.shape[1]);
    if (operands_.mask) {
        require_field(op_name, "mask", inputs[DeformConv2dOperands::mask_index], image, window, offset_groups * taps);
    }
    if (operands_.bias) {
        const TensorDesc& bias = inputs[operands_.bias_index()];
        require_floating(op_name, bias);
        require(bias.shape == Shape{weight.shape[0]}, op_name, ": the bias ", bias, " does not fit the weight ",
                weight);
    }
    return {window, static_cast<std::int32_t>(groups), static_cast<std::int32_t>(offset_groups)};
}

std::vector<TensorDesc> DeformConv2d::outputs(Descs inputs) const {
    const Window window = geometry(inputs).window;
    const std::int64_t filters = inputs[DeformConv2dOperands::weight_index].shape[0];
    return {laid_out_like(inputs[0], output_shape(inputs[0], window, filters))};
}

void DeformConv2d::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, this->options().activation, inputs[0].dtype, options);
}

std::optional<Reach> DeformConv2d::reach(Descs inputs, std::size_t input) const {
    if (input == DeformConv2dOperands::weight_index || input >= operands_.bias_index()) {
        return std::nullopt;
    }
    return reach_of(geometry(inputs).window, inputs, input);
}

std::int64_t DeformConv2d::flops(Descs inputs) const {
    const Window window = geometry(inputs).window;
    return flops_for(inputs[0], window, static_cast<double>(inputs[DeformConv2dOperands::weight_index].elements()));
}

DeformConv2dBackward::DeformConv2dBackward(const DeformConv2dOptions& options, DeformConv2dOperands operands,
                                           DeformConv2dGradients wanted)
    : Backward(flags_of(operands, wanted), options.activation), forward_(options, operands) {}

std::int64_t DeformConv2dBackward::flops(Descs inputs) const {
    return flops_of_passes(inputs, DeformConv2dOperands::weight_index, forward_.operands().bias_index());
}

Window DeformAggregate::window(Descs inputs) const {
    return make_window(op_name, inputs[0], options().kernel_size, options().stride, options().padding,
                       options().dilation);
}

std::vector<TensorDesc> DeformAggregate::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, operands_.count());
    const TensorDesc& image = inputs[DeformAggregateOperands::image_index];
    const TensorDesc& offset = inputs[DeformAggregateOperands::offset_index];
    const Window geometry = window(inputs);
    const DeformAggregateOptions& chosen = options();
    const Size2d kernel = chosen.kernel_size;
    require(chosen.groups >= 1 && image.shape[1] % chosen.groups == 0, op_name, ": ", chosen.groups,
            " groups do not divide the channels of the image ", image);
    require(std::isfinite(chosen.offset_scale), op_name, ": the offset scale is ", chosen.offset_scale);
    require(!chosen.remove_center || (kernel.height * kernel.width % 2 == 1 && chosen.taps() >= 1), op_name,
            ": remove_center needs a kernel of odd sizes and several taps, not ", kernel.height, 'x', kernel.width);
    require(chosen.taps() <= max_extent, op_name, ": ", chosen.taps(), " taps are more than ", max_extent);

    const std::int64_t samples = chosen.groups * chosen.taps();
    if (operands_.packed) {
        const bool unpadded = offset.rank() == 4 && offset.shape[1] == 3 * samples;
        require_field(op_name, "packed offset", offset, image, geometry,
                      unpadded ? 3 * samples : (3 * samples + 7) / 8 * 8);
    } else {
        require_field(op_name, "offset", offset, image, geometry, 2 * samples);
        require_field(op_name, "mask", inputs[DeformAggregateOperands::mask_index], image, geometry, samples);
    }
    return {laid_out_like(image, output_shape(image, geometry, image.shape[1]))};
}

std::optional<Reach> DeformAggregate::reach(Descs inputs, std::size_t input) const {
    return reach_of(window(inputs), inputs, input);
}

std::int64_t DeformAggregate::flops(Descs inputs) const {
    constexpr double corners = 4;
    return flops_for(inputs[0], window(inputs), corners * static_cast<double>(options().taps() * inputs[0].shape[1]));
}

DeformAggregateBackward::DeformAggregateBackward(const DeformAggregateOptions& options,
                                                 DeformAggregateOperands operands, DeformAggregateGradients wanted)
    : Backward(flags_of(operands, wanted), {}), forward_(options, operands) {}

Tensor deform_conv2d(const Tensor& image, const Tensor& offset, const Tensor& weight, const Tensor& mask,
                     const Tensor& bias, const DeformConv2dOptions& options, const PlanOptions& plan) {
    const DeformConv2d op(options, {.mask = static_cast<bool>(mask), .bias = static_cast<bool>(bias)});
    return evaluate(op, with_optional({image, offset, weight}, {mask, bias}), plan)[0];
}

std::vector<Tensor> deform_conv2d_backward(const Tensor& gradient, const Tensor& image, const Tensor& offset,
                                           const Tensor& weight, const Tensor& mask, const Tensor& bias,
                                           const DeformConv2dOptions& options, DeformConv2dGradients wanted,
                                           const Tensor& output, const PlanOptions& plan) {
    const DeformConv2dBackward op(options, {.mask = static_cast<bool>(mask), .bias = static_cast<bool>(bias)}, wanted);
    const Tensor forward_output = needed_output(output, options.activation);
    return evaluate(op, with_optional({gradient, image, offset, weight}, {mask, bias, forward_output}), plan);
}

Tensor deform_aggregate(const Tensor& image, const Tensor& offset, const Tensor& mask,
                        const DeformAggregateOptions& options, const PlanOptions& plan) {
    return evaluate(DeformAggregate(options, {.packed = !mask}), with_optional({image, offset}, {mask}), plan)[0];
}

std::vector<Tensor> deform_aggregate_backward(const Tensor& gradient, const Tensor& image, const Tensor& offset,
                                              const Tensor& mask, const DeformAggregateOptions& options,
                                              DeformAggregateGradients wanted, const PlanOptions& plan) {
    const DeformAggregateBackward op(options, {.packed = !mask}, wanted);
    return evaluate(op, with_optional({gradient, image, offset}, {mask}), plan);
}

} // namespace convoy

#include <convoy/ops/involution2d.hpp>

#include "optional_inputs.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {
namespace {

bool is_extent(std::int64_t size) { return size >= 1 && size <= max_extent; }

Window window_of(const char* op, const TensorDesc& image, Size2d taps, const Involution2dOptions& options) {
    // Values out of range are left for `make_window` to name.
    const auto centred = [](std::int64_t count, std::int64_t dilation) {
        return is_extent(count) && is_extent(dilation) ? dilation * (count - 1) / 2 : 0;
    };
    const Padding2d padding = options.padding.value_or(
        Padding2d(centred(taps.height, options.dilation.height), centred(taps.width, options.dilation.width)));
    return make_window(op, image, taps, options.stride, padding, options.dilation);
}

/// `source` is the tensor that shows the groups, and `role` its name.
InvolutionGeometry grouped(const char* op, const TensorDesc& image, const Window& window, std::int64_t groups,
                           const char* role, const TensorDesc& source) {
    require(groups >= 1 && image.shape[1] % groups == 0, op, ": the ", groups, " groups of the ", role, ' ', source,
            " do not divide the channels of the input ", image);
    require(is_extent(std::int64_t{window.rows.taps} * window.columns.taps) &&
                is_extent(groups * window.rows.taps * window.columns.taps),
            op, ": the ", role, ' ', source, " gives a pixel more than ", max_extent, " weights");
    return {window, static_cast<std::int32_t>(groups), static_cast<std::int32_t>(image.shape[1] / groups)};
}

/// For a source with one axis for the groups and their taps.
InvolutionGeometry flat_geometry(const char* op, const TensorDesc& image, const Involution2dOptions& options,
                                 const char* role, const TensorDesc& source, std::size_t axis) {
    if (!options.kernel_size) {
        fail(ErrorKind::invalid_argument, op, ": the ", role, ' ', source, " needs the option kernel_size");
    }
    const Size2d size = *options.kernel_size;
    const Window window = window_of(op, image, size, options);
    const std::int64_t taps = size.height * size.width;
    require(source.shape[axis] % taps == 0, op, ": axis ", axis, " of the ", role, ' ', source,
            " is not whole groups of ", size.height, 'x', size.width, " taps, for the input ", image);
    return grouped(op, image, window, source.shape[axis] / taps, role, source);
}

TensorDesc output_of(const TensorDesc& image, const Window& window) {
    return laid_out_like(image, {image.shape[0], image.shape[1], window.rows.output, window.columns.output});
}

void require_output_pixels(const char* op, const TensorDesc& image, const Window& window, const char* role,
                           const TensorDesc& map) {
    Shape needed = map.shape;
    needed.front() = image.shape[0];
    needed[map.rank() - 2] = window.rows.output;
    needed.back() = window.columns.output;
    require(map.shape == needed, op, ": the ", role, ' ', map, " does not fit the input ", image, ", which needs ",
            to_string(needed));
}

void require_bias(const char* op, const TensorDesc& bias, const char* role, const TensorDesc& owner, std::size_t axis) {
    require_floating(op, bias);
    require(bias.shape == Shape{owner.shape[axis]}, op, ": the bias ", bias, " does not fit the ", role, ' ', owner);
}

std::optional<Reach> reach_of(const Window& window, Descs inputs, std::size_t input) {
    if (input == 0) {
        return window_reach(window);
    }
    if (input == 1 && inputs[1].rank() == 4) {
        return pointwise_reach(inputs[1].shape, inputs[1].shape);
    }
    return std::nullopt;
}

/// `products` is the multiply-adds that each weight of the kernel takes part in.
std::int64_t flops_of(const InvolutionGeometry& geometry, std::int64_t images, std::int64_t products) {
    const auto& [rows, columns] = geometry.window;
    const double count = 2.0 * static_cast<double>(images * products) * geometry.groups * rows.taps * columns.taps *
                         rows.output * columns.output;
    return static_cast<std::int64_t>(std::min(count, 0x1p62));
}

std::vector<bool> flags_of(bool bias, const Involution2dGradients& wanted) {
    return bias ? std::vector{wanted.image, wanted.kernel, wanted.bias} : std::vector{wanted.image, wanted.kernel};
}

} // namespace

InvolutionGeometry Involution2d::geometry(Descs inputs) const {
    const TensorDesc& kernel = inputs[kernel_index];
    require_floating(op_name, kernel);
    if (kernel.rank() == 4) {
        return flat_geometry(op_name, inputs[0], options(), "kernel", kernel, 1);
    }
    require(kernel.rank() == 6, op_name, ": the kernel for the input ", inputs[0],
            " must be [N, G, kH, kW, Ho, Wo] or [N, G * kH * kW, Ho, Wo], not ", kernel);
    const Size2d size = options().kernel_size.value_or(Size2d(kernel.shape[2], kernel.shape[3]));
    require(size.height == kernel.shape[2] && size.width == kernel.shape[3], op_name, ": the kernel ", kernel,
            " does not have the kernel_size ", size.height, 'x', size.width);
    return grouped(op_name, inputs[0], window_of(op_name, inputs[0], size, options()), kernel.shape[1], "kernel",
                   kernel);
}

std::vector<TensorDesc> Involution2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, bias_index + (bias_ ? 1 : 0));
    const Window window = geometry(inputs).window;
    require_output_pixels(op_name, inputs[0], window, "kernel", inputs[kernel_index]);
    if (bias_) {
        require_bias(op_name, inputs[bias_index], "input", inputs[0], 1);
    }
    return {output_of(inputs[0], window)};
}

std::optional<Reach> Involution2d::reach(Descs inputs, std::size_t input) const {
    return reach_of(geometry(inputs).window, inputs, input);
}

std::int64_t Involution2d::flops(Descs inputs) const {
    const InvolutionGeometry found = geometry(inputs);
    return flops_of(found, inputs[0].shape[0], found.group_channels);
}

InvolutionGeometry FusedInvolution2d::geometry(Descs inputs) const {
    const TensorDesc& hidden = inputs[hidden_index];
    const TensorDesc& weight = inputs[weight_index];
    require_image(op_name, hidden);
    require_floating(op_name, weight);
    const std::int64_t filters = weight.rank() > 0 ? weight.shape[0] : 0;
    require(weight.shape == Shape{filters, hidden.shape[1]} || weight.shape == Shape{filters, hidden.shape[1], 1, 1},
            op_name, ": the weight for the hidden features ", hidden,
            " must be [G * kH * kW, Ch] or [G * kH * kW, Ch, 1, 1], not ", weight);
    return flat_geometry(op_name, inputs[0], options(), "weight", weight, 0);
}

std::vector<TensorDesc> FusedInvolution2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, bias_index + (bias_ ? 1 : 0));
    const Window window = geometry(inputs).window;
    require_same_dtype(op_name, inputs[0], inputs[hidden_index]);
    require_output_pixels(op_name, inputs[0], window, "hidden tensor", inputs[hidden_index]);
    if (bias_) {
        require_bias(op_name, inputs[bias_index], "weight", inputs[weight_index], 0);
    }
    return {output_of(inputs[0], window)};
}

std::optional<Reach> FusedInvolution2d::reach(Descs inputs, std::size_t input) const {
    return reach_of(geometry(inputs).window, inputs, input);
}

std::int64_t FusedInvolution2d::flops(Descs inputs) const {
    const InvolutionGeometry found = geometry(inputs);
    return flops_of(found, inputs[0].shape[0], found.group_channels + inputs[hidden_index].shape[1]);
}

Involution2dBackward::Involution2dBackward(const Involution2dOptions& options, bool bias, Involution2dGradients wanted)
    : Backward(flags_of(bias, wanted), {}), forward_(options, bias) {}

std::vector<TensorDesc> Involution2dBackward::outputs(Descs inputs) const {
    std::vector<TensorDesc> gradients = Backward::outputs(inputs);
    const TensorDesc& kernel = inputs[input_index(Involution2d::kernel_index)];
    const auto index = gradient_index(Involution2d::kernel_index);
    // A view of a channels-last map gets its gradient in the same order.
    if (index && kernel.rank() == 6 && kernel.strides[3] == 1 && !kernel.is_contiguous()) {
        const Shape& shape = kernel.shape;
        const std::int64_t pixel = shape[1] * shape[2] * shape[3];
        gradients[*index].strides = {
            shape[4] * shape[5] * pixel, shape[2] * shape[3], shape[3], 1, shape[5] * pixel, pixel};
    }
    return gradients;
}

std::int64_t Involution2dBackward::flops(Descs inputs) const {
    return flops_of_passes(inputs, Involution2d::kernel_index, Involution2d::bias_index);
}

Tensor involution2d(const Tensor& input, const Tensor& kernel, const Involution2dOptions& options, const Tensor& bias,
                    const PlanOptions& plan) {
    return evaluate(Involution2d(options, static_cast<bool>(bias)), with_optional({input, kernel}, {bias}), plan)[0];
}

Tensor fused_involution2d(const Tensor& input, const Tensor& hidden, const Tensor& weight, const Tensor& bias,
                          const Involution2dOptions& options, const PlanOptions& plan) {
    const FusedInvolution2d op(options, static_cast<bool>(bias));
    return evaluate(op, with_optional({input, hidden, weight}, {bias}), plan)[0];
}

std::vector<Tensor> involution2d_backward(const Tensor& gradient, const Tensor& input, const Tensor& kernel,
                                          const Involution2dOptions& options, const Tensor& bias,
                                          Involution2dGradients wanted, const PlanOptions& plan) {
    const Involution2dBackward op(options, static_cast<bool>(bias), wanted);
    return evaluate(op, with_optional({gradient, input, kernel}, {bias}), plan);
}

} // namespace convoy

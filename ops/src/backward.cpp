#include <convoy/ops/backward.hpp>

#include "optional_inputs.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {
namespace {

void require_differentiable(std::string_view op, const Activation& activation) {
    if (activation.kind == ActivationKind::leaky_relu) {
        if (!(activation.alpha >= 0)) {
            fail(ErrorKind::unsupported, op, ": a leaky_relu of slope ", activation.alpha,
                 " has no gradient here, as its output does not show its input's sign");
        }
    } else if (!activation.is_identity() && activation.kind != ActivationKind::relu) {
        fail(ErrorKind::unsupported, op, ": the gradient passes through relu and leaky_relu, not ",
             name_of(activation.kind));
    }
}

std::vector<bool> flags_of(const Conv2dOperands& operands, const Conv2dGradients& wanted) {
    require(operands.images >= 1 && operands.images <= max_concatenated_inputs, Conv2dBackward::op_name,
            ": takes 1 to ", max_concatenated_inputs, " images, not ", operands.images);
    std::vector<bool> flags(operands.count());
    for (std::size_t image = 0; image < operands.images; ++image) {
        flags[image] = (wanted.images >> image & 1U) != 0;
    }
    flags[operands.weight_index()] = wanted.weight;
    if (operands.bias) {
        flags[operands.bias_index()] = wanted.bias;
    }
    return flags;
}

/// The op's last image stands for all that it has no room for.
constexpr std::size_t last_image = max_concatenated_inputs - 1;

std::vector<Input> with_surplus_joined(std::vector<Tensor> images) {
    while (images.size() > max_concatenated_inputs) {
        const auto first = images.end() - std::min<std::ptrdiff_t>(images.size() - last_image, max_concatenated_inputs);
        *first = concat({first, images.end()});
        images.erase(first + 1, images.end());
    }
    return {images.begin(), images.end()};
}

} // namespace

std::optional<std::size_t> Backward::forward_output_index() const {
    return activation_.is_identity() ? std::nullopt : std::optional(input_index(wanted_.size()));
}

std::optional<std::size_t> Backward::gradient_index(std::size_t forward_input) const {
    if (forward_input >= wanted_.size() || !wanted_[forward_input]) {
        return std::nullopt;
    }
    return std::count(wanted_.begin(), wanted_.begin() + static_cast<std::ptrdiff_t>(forward_input), true);
}

std::vector<TensorDesc> Backward::outputs(Descs inputs) const {
    require_differentiable(name(), activation_);
    const std::size_t count = input_index(wanted_.size());
    require(activation_.is_identity() || inputs.size() != count, name(), ": the gradient through ",
            name_of(activation_.kind), " needs the forward's output as a last input");
    require_input_count(name(), inputs, count + (activation_.is_identity() ? 0 : 1));

    TensorDesc result;
    try {
        result = forward().outputs(forward_inputs(inputs))[0];
    } catch (const Error& error) {
        const std::string_view message = error.what();
        const std::string_view prefix = forward().name();
        fail(error.kind(), name(), message.starts_with(prefix) ? message.substr(prefix.size()) : text(": ", message));
    }
    const auto require_like_result = [&](const char* role, const TensorDesc& given) {
        require(given.dtype == result.dtype && given.shape == result.shape, name(), ": ", role, " is ", given,
                " but the forward gives ", result);
    };
    require_like_result("the output's gradient", inputs[0]);
    if (!activation_.is_identity()) {
        require_like_result("the forward's output", inputs.back());
    }

    std::vector<TensorDesc> gradients;
    for (std::size_t index = 0; index < wanted_.size(); ++index) {
        if (wanted_[index]) {
            const TensorDesc& input = inputs[input_index(index)];
            gradients.push_back(laid_out_like(input, input.shape));
        }
    }
    require(!gradients.empty(), name(), ": no gradient is wanted");
    return gradients;
}

std::int64_t Backward::flops_of_passes(Descs inputs, std::size_t weight_index, std::size_t bias_index) const {
    bool others = false;
    for (std::size_t index = 0; index < wanted_.size(); ++index) {
        others = others || (wanted_[index] && index != weight_index && index != bias_index);
    }
    const std::int64_t pass = std::min(forward().flops(forward_inputs(inputs)), std::int64_t{1} << 61);
    return (others ? pass : 0) + (wanted_[weight_index] ? pass : 0);
}

Conv2dBackward::Conv2dBackward(const Conv2dOptions& options, Conv2dOperands operands, Conv2dGradients wanted)
    : Backward(flags_of(operands, wanted), options.activation), forward_(options, operands) {}

std::vector<TensorDesc> Conv2dBackward::outputs(Descs inputs) const {
    if (forward_.operands().residual) {
        fail(ErrorKind::unsupported, op_name, ": a fused residual has no gradient here; add it in an op of its own");
    }
    return Backward::outputs(inputs);
}

std::int64_t Conv2dBackward::flops(Descs inputs) const {
    return flops_of_passes(inputs, forward_.operands().weight_index(), forward_.operands().bias_index());
}

Tensor cat_conv2d(const std::vector<Tensor>& images, const Tensor& weight, const Tensor& bias,
                  const Conv2dOptions& options, const PlanOptions& plan) {
    std::vector<Input> inputs = with_surplus_joined(images);
    const Conv2d op(options, {.images = inputs.size(), .bias = static_cast<bool>(bias)});
    inputs.emplace_back(weight);
    return evaluate(op, with_optional(std::move(inputs), {bias}), plan)[0];
}

std::vector<Tensor> cat_conv2d_backward(const Tensor& gradient, const std::vector<Tensor>& images, const Tensor& weight,
                                        const Tensor& bias, const Conv2dOptions& options, Conv2dGradients wanted,
                                        const Tensor& output, const PlanOptions& plan) {
    std::vector<Input> inputs = with_surplus_joined(images);
    const Conv2dBackward op(options, {.images = inputs.size(), .bias = static_cast<bool>(bias)}, wanted);
    inputs.insert(inputs.begin(), gradient);
    inputs.emplace_back(weight);
    std::vector<Tensor> gradients =
        evaluate(op, with_optional(std::move(inputs), {bias, needed_output(output, options.activation)}), plan);

    if (const auto index = op.gradient_index(last_image); index && images.size() > max_concatenated_inputs) {
        std::vector<Tensor> parts;
        std::int64_t channel = 0;
        for (const Tensor& image : std::span(images).subspan(last_image)) {
            parts.push_back(gradients[*index].slice(1, channel, image.shape()[1]));
            channel += image.shape()[1];
        }
        gradients.insert(gradients.erase(gradients.begin() + static_cast<std::ptrdiff_t>(*index)), parts.begin(),
                         parts.end());
    }
    return gradients;
}

} // namespace convoy

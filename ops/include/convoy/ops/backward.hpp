#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>

namespace convoy {

/// What the backward ops of the convolutions share.
///
/// The inputs are the output's gradient, the forward's inputs, and last, when the forward has an activation, the
/// forward's output. The outputs are the wanted gradients in the order of the forward's inputs, each with its input's
/// type and shape. They are overwritten, so an empty batch gives zero for a weight or a bias.
///
/// The activation may be ReLU, or leaky ReLU with a slope that is not negative. Where the forward's output is at most
/// zero, the output's gradient is first replaced by +0, or multiplied by the slope.
class Backward : public Op {
public:
    /// Where an input of the forward stands among this op's inputs.
    static constexpr std::size_t input_index(std::size_t forward_input) { return forward_input + 1; }
    /// Where the forward's output stands among them. Nothing without an activation.
    std::optional<std::size_t> forward_output_index() const;
    /// Which output is the gradient of an input of the forward. Nothing when it is not wanted.
    std::optional<std::size_t> gradient_index(std::size_t forward_input) const;
    Descs forward_inputs(Descs inputs) const { return inputs.subspan(1, wanted_.size()); }
    const Activation& activation() const { return activation_; }

    virtual const Op& forward() const = 0;
    std::vector<TensorDesc> outputs(Descs inputs) const override;

protected:
    /// `wanted` has a flag for each input of the forward.
    Backward(std::vector<bool> wanted, Activation activation) : wanted_(std::move(wanted)), activation_(activation) {}

    /// The forward's arithmetic, once for the weight's gradient and once for all others but the bias's.
    std::int64_t flops_of_passes(Descs inputs, std::size_t weight_index, std::size_t bias_index) const;

private:
    std::vector<bool> wanted_;
    Activation activation_;
};

} // namespace convoy

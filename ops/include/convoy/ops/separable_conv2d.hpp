#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

struct SeparableConv2dOptions {
    // Of the depthwise convolution.
    Size2d stride = 1;
    Padding2d padding = 0;
    Size2d dilation = 1;

    Activation expansion_activation;
    Activation depthwise_activation;
    Activation activation;
    /// Applied once the residual is added; needs a residual.
    Activation residual_activation;
};

/// The inputs stand in this order: the image; a weight and a bias each for the expansion, if there is one, the
/// depthwise convolution and the projection; the residual.
struct SeparableConv2dOperands {
    bool expansion = false;
    bool residual = false;

    std::size_t depthwise_index() const { return expansion ? 3 : 1; }
    std::size_t projection_index() const { return depthwise_index() + 2; }
    std::size_t residual_index() const { return projection_index() + 2; }
    std::size_t count() const { return residual_index() + (residual ? 1 : 0); }
};

/// A MobileNet block as one op: an optional 1x1 expansion to H hidden channels, a depthwise convolution, and a 1x1
/// projection with an optional residual. The weights are [H, C, 1, 1], [H, 1, kH, kW] and [Co, H, 1, 1].
///
/// Exact mode gives the bits of three `Conv2d`. Fast mode may leave out the rounding of the hidden images.
class SeparableConv2d final : public OpWith<SeparableConv2dOptions> {
public:
    static constexpr const char* op_name = "separable_conv2d";

    explicit SeparableConv2d(const SeparableConv2dOptions& options = {}, SeparableConv2dOperands operands = {})
        : OpWith(options), operands_(operands) {}

    const SeparableConv2dOperands& operands() const { return operands_; }
    Window window(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
    bool takes_any_type(std::size_t input) const override { return input > 0 && input < operands_.residual_index(); }

private:
    SeparableConv2dOperands operands_;
};

} // namespace convoy

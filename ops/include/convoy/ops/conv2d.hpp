#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

struct Conv2dOptions {
    Size2d stride = 1;
    Padding2d padding = 0;
    Size2d dilation = 1;
    std::int64_t groups = 1;
    Activation activation;
    /// Applied once the residual is added; needs a residual.
    Activation residual_activation;
};

/// Which inputs a convolution has. They stand in this order: the images, the weight, the bias, the residual.
struct Conv2dOperands {
    std::size_t images = 1;
    bool bias = false;
    bool residual = false;

    std::size_t weight_index() const { return images; }
    std::size_t bias_index() const { return images + 1; }
    std::size_t residual_index() const { return images + (bias ? 2 : 1); }
    std::size_t count() const { return residual_index() + (residual ? 1 : 0); }
};

/// `residual_activation(activation(convolution + bias) + residual)`, over one image or several that are read as if
/// joined along their channels.
///
/// The weight is [Co, C / groups, kH, kW], of any floating type, and is rounded to the images' type. The bias is [Co],
/// of any floating type, and keeps the accumulator's precision. The residual has the output's shape and type.
///
/// Exact order: start from the bias (or +0), then one fused multiply-add for each kernel row, column and input
/// channel, the channel innermost. Padding is read as +0 and multiplied like any value.
class Conv2d final : public OpWith<Conv2dOptions> {
public:
    static constexpr const char* op_name = "conv2d";

    explicit Conv2d(const Conv2dOptions& options = {}, Conv2dOperands operands = {})
        : OpWith(options), operands_(operands) {}

    const Conv2dOperands& operands() const { return operands_; }
    Window window(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
    /// It rounds its weight while packing, and keeps its bias in full.
    bool takes_any_type(std::size_t input) const override {
        return input >= operands_.weight_index() && input < operands_.residual_index();
    }

private:
    Conv2dOperands operands_;
};

} // namespace convoy

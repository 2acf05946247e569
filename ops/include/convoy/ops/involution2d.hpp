#pragma once

#include <convoy/core/tensor.hpp>
#include <convoy/ops/backward.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

struct Involution2dOptions {
    Size2d stride = 1;
    /// Unset centres the window: `dilation * (kernel_size - 1) / 2` on both sides of each axis.
    std::optional<Padding2d> padding;
    Size2d dilation = 1;
    /// Needed unless the kernel has six axes, which show it.
    std::optional<Size2d> kernel_size;
};

/// What an involution's inputs and options imply.
struct InvolutionGeometry {
    Window window;
    std::int32_t groups = 1;
    std::int32_t group_channels = 1;
};

/// A depthwise convolution in which each output pixel has a kernel of its own for each group of channels.
///
/// The inputs are the image [N, C, H, W], the kernel [N, G, kH, kW, Ho, Wo] or [N, G * kH * kW, Ho, Wo], and optionally
/// a bias [C]. Channel c uses group `c / (C / G)`. The kernel may have any floating type, and is rounded to the
/// image's. The bias keeps the accumulator's precision. In a sparse run, only a kernel of four axes takes a mask.
///
/// Exact order: start from the bias (or +0), then one fused multiply-add for each kernel row and column, the column
/// innermost. Padding is read as +0 and multiplied like any value.
class Involution2d final : public OpWith<Involution2dOptions> {
public:
    static constexpr const char* op_name = "involution2d";
    static constexpr std::size_t kernel_index = 1, bias_index = 2;

    explicit Involution2d(const Involution2dOptions& options = {}, bool bias = false) : OpWith(options), bias_(bias) {}

    bool has_bias() const { return bias_; }
    InvolutionGeometry geometry(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    bool bias_;
};

/// An `Involution2d` whose kernel is a 1x1 convolution that never reaches memory. It needs `kernel_size`.
///
/// The inputs are the image, the generator's hidden features [N, Ch, Ho, Wo] of the same type, its weight
/// [G * kH * kW, Ch] or [G * kH * kW, Ch, 1, 1], and optionally its bias [G * kH * kW].
///
/// Exact mode gives the bits of `Conv2d` followed by `Involution2d`, so the kernel is rounded to the image's type.
class FusedInvolution2d final : public OpWith<Involution2dOptions> {
public:
    static constexpr const char* op_name = "fused_involution2d";
    static constexpr std::size_t hidden_index = 1, weight_index = 2, bias_index = 3;

    explicit FusedInvolution2d(const Involution2dOptions& options, bool bias = false) : OpWith(options), bias_(bias) {}

    bool has_bias() const { return bias_; }
    InvolutionGeometry geometry(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    bool bias_;
};

/// Which gradients are wanted. The flag for a bias that is absent is ignored.
struct Involution2dGradients {
    bool image = true;
    bool kernel = true;
    bool bias = true;
};

/// The gradients of an `Involution2d`. See `Backward` for the inputs and outputs.
///
/// Exact order, each sum starting from +0:
/// - The image: one fused multiply-add for each kernel row and column, the column innermost. Taps that no output pixel
///   has there are left out.
/// - The kernel: one fused multiply-add for each channel of the group. Padding is read as +0 and multiplied.
/// - The bias: as in `Conv2dBackward`.
class Involution2dBackward final : public Backward {
public:
    static constexpr const char* op_name = "involution2d_backward";

    explicit Involution2dBackward(const Involution2dOptions& options = {}, bool bias = false,
                                  Involution2dGradients wanted = {});

    const Involution2d& forward() const override { return forward_; }
    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    Involution2d forward_;
};

// These plan, allocate the outputs, run on the device's default stream, and wait. `bias` may be unset.

Tensor involution2d(const Tensor& input, const Tensor& kernel, const Involution2dOptions& options = {},
                    const Tensor& bias = {}, const PlanOptions& plan = {});
Tensor fused_involution2d(const Tensor& input, const Tensor& hidden, const Tensor& weight, const Tensor& bias,
                          const Involution2dOptions& options, const PlanOptions& plan = {});
/// The wanted gradients, in the order image, kernel, bias.
std::vector<Tensor> involution2d_backward(const Tensor& gradient, const Tensor& input, const Tensor& kernel,
                                          const Involution2dOptions& options = {}, const Tensor& bias = {},
                                          Involution2dGradients wanted = {}, const PlanOptions& plan = {});

} // namespace convoy

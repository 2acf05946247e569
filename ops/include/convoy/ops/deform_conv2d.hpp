#pragma once

#include <convoy/core/tensor.hpp>
#include <convoy/ops/backward.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

struct DeformConv2dOptions {
    Size2d stride = 1;
    Padding2d padding = 0;
    Size2d dilation = 1;
    Activation activation;
};

/// Which inputs a deformable convolution has, and where they stand.
struct DeformConv2dOperands {
    bool mask = false;
    bool bias = false;

    static constexpr std::size_t image_index = 0, offset_index = 1, weight_index = 2, mask_index = 3;
    std::size_t bias_index() const { return mask ? 4 : 3; }
    std::size_t count() const { return bias_index() + (bias ? 1 : 0); }
};

/// What the inputs' shapes imply.
struct DeformConv2dGeometry {
    Window window;
    std::int32_t groups = 1;
    std::int32_t offset_groups = 1;
};

/// `activation(convolution + bias)`, where each tap reads a bilinear sample at a displaced position, times a mask.
///
/// With K = kH * kW, the offset is [N, 2 * OG * K, Ho, Wo] and the mask [N, OG * K, Ho, Wo], each of the image's type
/// or of float32. Tap (i, j) of offset group g has mask channel m = g * K + i * kW + j, and offset channels 2m for dy
/// and 2m + 1 for dx. Channel c is in offset group c / (C / OG). The weight and the bias are as for `Conv2d`.
///
/// A sample outside the open range (-1, H) x (-1, W) is +0 whatever its mask, as is one whose offset is NaN. Inside,
/// the corners that the image lacks are +0, and the others are multiplied even by a weight of zero.
///
/// A sparse run recomputes a pixel when its offsets or its mask changed, or a corner of one of its samples. Only the
/// run knows those corners, so the image's `reach` is all of it.
///
/// Exact order: an offset is split into its floor and a fraction, so a position loses no bits to its size. A corner's
/// weight is (row weight * column weight) * mask. A sample is the top left corner's product, and then one fused
/// multiply-add each for top right, bottom left and bottom right. Samples, unrounded, are summed as in `Conv2d`.
class DeformConv2d final : public OpWith<DeformConv2dOptions> {
public:
    static constexpr const char* op_name = "deform_conv2d";

    explicit DeformConv2d(const DeformConv2dOptions& options = {}, DeformConv2dOperands operands = {})
        : OpWith(options), operands_(operands) {}

    const DeformConv2dOperands& operands() const { return operands_; }
    /// Checks the inputs.
    DeformConv2dGeometry geometry(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    DeformConv2dOperands operands_;
};

/// Which gradients are wanted. A flag for an operand that is absent is ignored.
struct DeformConv2dGradients {
    bool image = true;
    bool offset = true;
    bool weight = true;
    bool mask = true;
    bool bias = true;
};

/// The gradients of a `DeformConv2d`. See `Backward` for the inputs and outputs. A sample that is outside passes
/// nothing to the image, and its offset's and mask's gradients are +0. At a whole position, the offset's gradient is
/// the slope towards the next row or column.
///
/// Exact order, each sum starting from +0:
/// - A sample's gradient takes one fused multiply-add for each filter of its group.
/// - The offset and the mask: each corner sums its values times the samples' gradients, by one fused multiply-add for
///   each channel of the offset group. The four sums are then combined like a sample's corners, with their weights
///   before the mask, or with those weights' derivatives and a last product with the mask.
/// - The image: each product of a sample's gradient and a corner's weight is added in fixed point, so in no order. Its
///   unit follows the largest gradient and mask of that image alone; docs/deformable.md gives the precision.
/// - The weight and the bias: as in `Conv2dBackward`, on unrounded samples.
class DeformConv2dBackward final : public Backward {
public:
    static constexpr const char* op_name = "deform_conv2d_backward";

    explicit DeformConv2dBackward(const DeformConv2dOptions& options = {}, DeformConv2dOperands operands = {},
                                  DeformConv2dGradients wanted = {});

    const DeformConv2d& forward() const override { return forward_; }
    std::string_view name() const override { return op_name; }
    std::int64_t flops(Descs inputs) const override;

private:
    DeformConv2d forward_;
};

// These plan, allocate the outputs, run on the device's default stream, and wait. `mask` and `bias` may be unset.

Tensor deform_conv2d(const Tensor& image, const Tensor& offset, const Tensor& weight, const Tensor& mask = {},
                     const Tensor& bias = {}, const DeformConv2dOptions& options = {}, const PlanOptions& plan = {});
/// The wanted gradients, in the order of the arguments. `output` is the forward's, and is needed with an activation.
std::vector<Tensor> deform_conv2d_backward(const Tensor& gradient, const Tensor& image, const Tensor& offset,
                                           const Tensor& weight, const Tensor& mask = {}, const Tensor& bias = {},
                                           const DeformConv2dOptions& options = {}, DeformConv2dGradients wanted = {},
                                           const Tensor& output = {}, const PlanOptions& plan = {});

} // namespace convoy

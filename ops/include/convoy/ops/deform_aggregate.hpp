#pragma once

#include <convoy/core/tensor.hpp>
#include <convoy/ops/backward.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

struct DeformAggregateOptions {
    Size2d kernel_size = 3;
    Size2d stride = 1;
    Padding2d padding = 0;
    Size2d dilation = 1;
    std::int64_t groups = 1;
    /// Scales the offsets, and the kernel's grid about its centre.
    float offset_scale = 1;
    /// Drops the middle tap of a kernel whose sizes are odd.
    bool remove_center = false;

    /// K, the taps of each group.
    std::int64_t taps() const { return kernel_size.height * kernel_size.width - (remove_center ? 1 : 0); }
};

/// Which inputs an aggregation has, and where they stand.
struct DeformAggregateOperands {
    /// As in DCNv4, the offset tensor holds the mask too. Otherwise, as in DCNv3, the mask follows it.
    bool packed = false;

    static constexpr std::size_t image_index = 0, offset_index = 1, mask_index = 2;
    std::size_t count() const { return packed ? 2 : 3; }
};

/// DCNv3 and DCNv4: each output channel is a sum of K bilinear samples of its own input channel, times their masks.
///
/// Channel c is in group g = c / (C / G). Taps run down the columns, k = ix * kH + iy, and offsets are (dx, dy): both
/// the opposite of `DeformConv2d`, whose rules for borders and sparse runs hold here too. The offset and the mask are
/// each of the image's type or of float32, and are indexed like any image, so NHWC tensors are channels-last views:
/// - Separate: the offset is [N, 2 * G * K, Ho, Wo] with dx at 2 * (g * K + k), and the mask [N, G * K, Ho, Wo].
/// - Packed: [N, 3 * G * K, Ho, Wo], its channels optionally padded to a multiple of 8, with dx at 3 * g * K + 2k and
///   the mask at 3 * g * K + 2K + k.
///
/// Exact order: tap t of an axis is displaced from its plain position by `fma(offset, scale, d * (scale - 1))`, with
/// `d = t * dilation - (taps - 1) * dilation / 2` in integers. Corners are weighted as in `DeformConv2d`. The sum
/// starts from +0 and takes one fused multiply-add for each tap and corner, the corner innermost.
class DeformAggregate final : public OpWith<DeformAggregateOptions> {
public:
    static constexpr const char* op_name = "deform_aggregate";

    explicit DeformAggregate(const DeformAggregateOptions& options = {}, DeformAggregateOperands operands = {})
        : OpWith(options), operands_(operands) {}

    const DeformAggregateOperands& operands() const { return operands_; }
    Window window(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    DeformAggregateOperands operands_;
};

/// Which gradients are wanted. `offset` stands for all of a packed tensor, whose padding gets zeros.
struct DeformAggregateGradients {
    bool image = true;
    bool offset = true;
    bool mask = true;
};

/// The gradients of a `DeformAggregate`. See `Backward` for the inputs and outputs.
///
/// Exact order: that of `DeformConv2dBackward`, with the output's gradient as each sample's, and with the product of
/// mask and scale in the place of the mask for the offset's gradient.
class DeformAggregateBackward final : public Backward {
public:
    static constexpr const char* op_name = "deform_aggregate_backward";

    explicit DeformAggregateBackward(const DeformAggregateOptions& options = {}, DeformAggregateOperands operands = {},
                                     DeformAggregateGradients wanted = {});

    const DeformAggregate& forward() const override { return forward_; }
    std::string_view name() const override { return op_name; }
    std::int64_t flops(Descs inputs) const override { return 2 * forward_.flops(forward_inputs(inputs)); }

private:
    DeformAggregate forward_;
};

// These plan, allocate the outputs, run on the device's default stream, and wait. An unset `mask` means that `offset`
// is packed.

Tensor deform_aggregate(const Tensor& image, const Tensor& offset, const Tensor& mask,
                        const DeformAggregateOptions& options, const PlanOptions& plan = {});
/// The wanted gradients, in the order of the arguments.
std::vector<Tensor> deform_aggregate_backward(const Tensor& gradient, const Tensor& image, const Tensor& offset,
                                              const Tensor& mask, const DeformAggregateOptions& options,
                                              DeformAggregateGradients wanted = {}, const PlanOptions& plan = {});

} // namespace convoy

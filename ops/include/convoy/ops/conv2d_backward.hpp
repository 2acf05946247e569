#pragma once

#include <convoy/core/tensor.hpp>
#include <convoy/ops/backward.hpp>
#include <convoy/ops/conv2d.hpp>

namespace convoy {

/// Which gradients are wanted. A flag for an operand that is absent is ignored.
struct Conv2dGradients {
    std::uint64_t images = ~std::uint64_t{0}; ///< Bit i stands for image i.
    bool weight = true;
    bool bias = true;
};

/// The gradients of a `Conv2d` that has no residual. See `Backward` for the inputs and outputs. The weight is rounded
/// to the images' type, as in the forward.
///
/// Exact order, each sum starting from +0:
/// - An image: one fused multiply-add for each kernel row, column and filter of the group, the filter innermost, and
///   the rows and columns from last to first, as in a convolution by the flipped kernel. Taps that the stride skips are
///   left out. Beyond the output's edges its gradient is read as +0 and multiplied like any value.
/// - The weight and the bias: the output pixels, in the order of image, row and column, are cut into blocks of
///   `gradient_block`. A block takes one fused multiply-add, or addition, for each pixel, and the blocks' sums are
///   then added in order. Padding is read as +0 and multiplied like any value.
class Conv2dBackward final : public Backward {
public:
    static constexpr const char* op_name = "conv2d_backward";

    explicit Conv2dBackward(const Conv2dOptions& options = {}, Conv2dOperands operands = {},
                            Conv2dGradients wanted = {});

    /// The pixels in a block of a sum over `pixels`: 256, or more where that keeps the blocks to 64.
    static constexpr std::int64_t gradient_block(std::int64_t pixels) {
        return pixels <= 256 * 64 ? 256 : (pixels + 63) / 64;
    }

    const Conv2d& forward() const override { return forward_; }
    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    std::int64_t flops(Descs inputs) const override;

private:
    Conv2d forward_;
};

/// The wanted gradients of `cat_conv2d`, in the order of the arguments. It plans, allocates them, runs on the device's
/// default stream, and waits. `bias` may be unset. `output` is the forward's, and is needed with an activation.
std::vector<Tensor> cat_conv2d_backward(const Tensor& gradient, const std::vector<Tensor>& images, const Tensor& weight,
                                        const Tensor& bias = {}, const Conv2dOptions& options = {},
                                        Conv2dGradients wanted = {}, const Tensor& output = {},
                                        const PlanOptions& plan = {});

} // namespace convoy

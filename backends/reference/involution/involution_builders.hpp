#pragma once

#include "reference/gradients/gradient_builders.hpp"
#include "reference/involution/involution_formulas.hpp"

#include <convoy/ops/involution2d.hpp>

namespace convoy::portable {

/// For any of the three involution ops.
InvolutionShape involution_shape(const Problem& problem);

/// A view without data.
KernelView kernel_layout(const TensorDesc& kernel, const InvolutionShape& shape);
KernelView kernel_view_of(const Tensor& kernel, const InvolutionShape& shape);
/// Whether the view's image alone reaches every weight, with a channel for each group and tap.
bool is_image(const KernelView& kernel, const InvolutionShape& shape);
/// Without hidden features. The bias may be unset.
KernelGenerator generator_of(const Tensor& weight, const Tensor& bias, DType dtype, const InvolutionShape& shape);

class InvolutionBuilder {
public:
    InvolutionBuilder(Device& device, const Problem& problem);
    InvolutionFormula bind(const Inputs& inputs) const;

private:
    InvolutionShape shape_;
    bool has_bias_;
};

class FusedInvolutionBuilder {
public:
    FusedInvolutionBuilder(Device& device, const Problem& problem);
    FusedInvolutionFormula bind(const Inputs& inputs) const;

private:
    InvolutionShape shape_;
    bool has_bias_;
};

class InvolutionBackwardBuilder {
public:
    static constexpr std::size_t image_input = Backward::input_index(0);
    static constexpr std::size_t kernel_input = Backward::input_index(Involution2d::kernel_index);

    InvolutionBackwardBuilder(Device& device, const Problem& problem);

    /// Which output each gradient is. Nothing when it is not wanted, or is empty.
    std::optional<std::size_t> image_output() const { return image_output_; }
    std::optional<std::size_t> kernel_output() const { return kernel_output_; }
    InvolutionInputGradientTask image_task(const Inputs& inputs, const Tensor& result) const;
    InvolutionKernelGradientTask kernel_task(const Inputs& inputs, const Tensor& result) const;

    std::int64_t scratch_bytes() const { return bias_.scratch_bytes(); }

    template <class Start> void run_bias(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        bias_.run(ConvPatches{}, inputs, arguments, start);
    }

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        if (image_output_) {
            const auto task = image_task(inputs, arguments.outputs[*image_output_]);
            start(task, task.count());
        }
        if (kernel_output_) {
            const auto task = kernel_task(inputs, arguments.outputs[*kernel_output_]);
            start(task, task.count());
        }
        run_bias(inputs, arguments, start);
    }

private:
    InvolutionShape shape_;
    std::optional<std::size_t> image_output_, kernel_output_;
    ParameterGradients bias_;
};

} // namespace convoy::portable

#include "reference/involution/involution_builders.hpp"

namespace convoy::portable {
namespace {

std::optional<std::size_t> bias_input(const Problem& problem) {
    const bool has_bias = problem.as<Involution2dBackward>().forward().has_bias();
    return has_bias ? std::optional(Backward::input_index(Involution2d::bias_index)) : std::nullopt;
}

} // namespace

InvolutionShape involution_shape(const Problem& problem) {
    InvolutionGeometry geometry;
    if (const auto* backward = dynamic_cast<const Involution2dBackward*>(&problem.op)) {
        geometry = backward->forward().geometry(backward->forward_inputs(problem.inputs));
    } else if (const auto* fused = dynamic_cast<const FusedInvolution2d*>(&problem.op)) {
        geometry = fused->geometry(problem.inputs);
    } else {
        geometry = problem.as<Involution2d>().geometry(problem.inputs);
    }
    return {geometry.window, size_of_image(problem.inputs[0].shape).images, geometry.groups, geometry.group_channels};
}

KernelView kernel_layout(const TensorDesc& kernel, const InvolutionShape& shape) {
    const std::size_t rank = kernel.rank();
    const auto stride = [&](std::size_t axis) { return kernel.shape[axis] > 1 ? kernel.strides[axis] : 0; };
    // An axis of one tap takes the stride that would join it to its neighbours.
    std::int64_t tap_stride = 0;
    for (std::size_t axis = 1; axis < rank - 2; ++axis) {
        tap_stride = kernel.shape[axis] > 1 ? kernel.strides[axis] : tap_stride;
    }
    KernelView view{{nullptr, stride(0), tap_stride, stride(rank - 2), stride(rank - 1), kernel.dtype},
                    tap_stride * shape.taps(),
                    tap_stride * shape.window.columns.taps};
    if (rank == 6) {
        view.group_stride = kernel.shape[1] > 1 ? kernel.strides[1] : view.group_stride;
        view.tap_row_stride = kernel.shape[2] > 1 ? kernel.strides[2] : view.tap_row_stride;
    }
    return view;
}

KernelView kernel_view_of(const Tensor& kernel, const InvolutionShape& shape) {
    KernelView view = kernel_layout(kernel.desc(), shape);
    view.image.data = kernel.data();
    return view;
}

bool is_image(const KernelView& kernel, const InvolutionShape& shape) {
    return kernel.group_stride == kernel.image.channel_stride * shape.taps() &&
           kernel.tap_row_stride == kernel.image.channel_stride * shape.window.columns.taps;
}

KernelGenerator generator_of(const Tensor& weight, const Tensor& bias, DType dtype, const InvolutionShape& shape) {
    return {.hidden = {.dtype = dtype},
            .weight = {weight.data(), weight.strides()[0], weight.strides()[1], 0, 0, weight.dtype()},
            .bias = bias ? channel_view_of(bias) : ImageView(),
            .hidden_channels = static_cast<std::int32_t>(weight.shape()[1]),
            .row_taps = shape.window.rows.taps,
            .column_taps = shape.window.columns.taps};
}

InvolutionBuilder::InvolutionBuilder(Device& /*device*/, const Problem& problem)
    : shape_(involution_shape(problem)), has_bias_(problem.as<Involution2d>().has_bias()) {}

InvolutionFormula InvolutionBuilder::bind(const Inputs& inputs) const {
    return {shape_, view_of(inputs[0]), kernel_view_of(inputs[Involution2d::kernel_index], shape_),
            has_bias_ ? channel_view_of(inputs[Involution2d::bias_index]) : ImageView()};
}

FusedInvolutionBuilder::FusedInvolutionBuilder(Device& /*device*/, const Problem& problem)
    : shape_(involution_shape(problem)), has_bias_(problem.as<FusedInvolution2d>().has_bias()) {}

FusedInvolutionFormula FusedInvolutionBuilder::bind(const Inputs& inputs) const {
    static const Tensor no_bias;
    KernelGenerator generator =
        generator_of(inputs[FusedInvolution2d::weight_index],
                     has_bias_ ? inputs[FusedInvolution2d::bias_index] : no_bias, inputs[0].dtype(), shape_);
    generator.hidden = view_of(inputs[FusedInvolution2d::hidden_index]);
    return {shape_, view_of(inputs[0]), generator, {}};
}

InvolutionBackwardBuilder::InvolutionBackwardBuilder(Device& /*device*/, const Problem& problem)
    : shape_(involution_shape(problem)), bias_(problem, std::nullopt, bias_input(problem), 1) {
    const auto& op = problem.as<Involution2dBackward>();
    if (shape_.images > 0) {
        image_output_ = op.gradient_index(0);
        kernel_output_ = op.gradient_index(Involution2d::kernel_index);
    }
}

InvolutionInputGradientTask InvolutionBackwardBuilder::image_task(const Inputs& inputs, const Tensor& result) const {
    return {shape_, view_of(inputs[0]), kernel_view_of(inputs[kernel_input], shape_), view_of(result)};
}

InvolutionKernelGradientTask InvolutionBackwardBuilder::kernel_task(const Inputs& inputs, const Tensor& result) const {
    return {shape_, view_of(inputs[0]), view_of(inputs[image_input]), kernel_view_of(result, shape_)};
}

} // namespace convoy::portable

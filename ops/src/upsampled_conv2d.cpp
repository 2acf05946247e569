#include <convoy/ops/upsampled_conv2d.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {
namespace {

void shrink(AxisReach& reach, std::int64_t factor) {
    if (factor == 1) {
        return;
    }
    const auto source = [&](std::int32_t index) { return static_cast<std::int32_t>(index / factor); };
    for (Span& span : reach.spans) {
        if (span.count > 0) {
            span = {source(span.first), source(span.first + (span.count - 1) * reach.step) - source(span.first) + 1};
        }
    }
    reach.step = 1;
}

} // namespace

std::vector<TensorDesc> UpsampledConv2d::upsampled(Descs inputs) const {
    const Conv2dOperands& operands = convolution_.operands();
    require_input_count(op_name, inputs, operands.count());
    require(factors_.size() == operands.images, op_name, ": has ", factors_.size(), " factors for ", operands.images,
            " images");
    std::vector<TensorDesc> descs(inputs.begin(), inputs.end());
    for (std::size_t image = 0; image < operands.images; ++image) {
        require_image(op_name, inputs[image]);
        const Shape& shape = inputs[image].shape;
        const auto [height, width] = factors_[image];
        require(height >= 1 && width >= 1 && height <= max_extent / shape[2] && width <= max_extent / shape[3], op_name,
                ": cannot upsample ", inputs[image], " by ", height, 'x', width);
        descs[image] = laid_out_like(inputs[image], {shape[0], shape[1], shape[2] * height, shape[3] * width});
    }
    return descs;
}

std::vector<TensorDesc> UpsampledConv2d::outputs(Descs inputs) const { return convolution_.outputs(upsampled(inputs)); }

void UpsampledConv2d::check_options(Descs inputs, const PlanOptions& options) const {
    convolution_.check_options(upsampled(inputs), options);
}

std::optional<Reach> UpsampledConv2d::reach(Descs inputs, std::size_t input) const {
    std::optional<Reach> reach = convolution_.reach(upsampled(inputs), input);
    if (reach && input < factors_.size()) {
        shrink(reach->rows, factors_[input].height);
        shrink(reach->columns, factors_[input].width);
    }
    return reach;
}

std::int64_t UpsampledConv2d::flops(Descs inputs) const { return convolution_.flops(upsampled(inputs)); }

} // namespace convoy

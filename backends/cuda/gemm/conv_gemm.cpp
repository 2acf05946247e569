#include "cuda/gemm/conv_gemm.hpp"

namespace convoy::cuda {

Gemm conv_gemm(Planner& plan, const GemmShape& shape, MmaKind policy) {
    const auto with = [&](GemmKernels (*kernels)(DType)) { return Gemm(plan, shape, policy, kernels(plan.dtype)); };
    switch (policy) {
#ifdef CONVOY_WITH_HOPPER
    case MmaKind::patch: return with(patch_conv_kernels);
    case MmaKind::warpgroup: return with(warpgroup_conv_kernels);
    case MmaKind::split: return with(split_conv_kernels);
#endif
    case MmaKind::fma: return with(fma_conv_kernels);
    default: return with(warp_conv_kernels);
    }
}

GemmShape conv_shape(const Conv2d& op, Descs inputs) {
    const Conv2dOperands& operands = op.operands();
    const TensorDesc& weight = inputs[operands.weight_index()];
    GemmShape shape{.window = op.window(inputs),
                    .images = size_of_image(inputs[0].shape).images,
                    .groups = static_cast<std::int32_t>(op.options().groups),
                    .group_filters = static_cast<std::int32_t>(weight.shape[0] / op.options().groups),
                    .weight = operands.weight_index(),
                    .bias = bias_index_of(operands),
                    .weight_order = filters_as_given(weight)};
    for (const TensorDesc& image : inputs.first(operands.images)) {
        shape.source_channels.push_back(size_of_image(image.shape).channels);
    }
    return shape;
}

ConvImages::ConvImages(Planner& plan, const GemmShape& shape, std::size_t first) : window_(shape.window) {
    while (images_.size() < shape.source_channels.size()) {
        images_.emplace_back(plan, first + images_.size());
    }
}

ConvSources ConvImages::get(const Run& run) const {
    ConvSources sources{.window = window_};
    for (std::size_t image = 0; image < images_.size(); ++image) {
        sources.images[image] = images_[image].get(run).rows;
    }
    return sources;
}

} // namespace convoy::cuda

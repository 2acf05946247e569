#include "cuda/gemm/conv_gemm.hpp"

#include "cuda/weights/packed_weights.hpp"

namespace convoy::cuda {

GemmKernels conv_kernels(MmaKind policy, DType dtype) {
#ifdef CONVOY_WITH_HOPPER
    if (policy == MmaKind::patch) {
        return patch_conv_kernels(dtype);
    }
    if (policy == MmaKind::warpgroup) {
        return warpgroup_conv_kernels(dtype);
    }
    if (policy == MmaKind::split) {
        return split_conv_kernels();
    }
#endif
    if (policy == MmaKind::direct) {
        return direct_conv_kernels(dtype);
    }
    return policy == MmaKind::fma ? fma_conv_kernels(dtype) : warp_conv_kernels(dtype);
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

ConvImages::ConvImages(CudaPlan& plan, Descs images) {
    for (const TensorDesc& image : images) {
        images_.emplace_back(plan, image);
    }
}

ConvSources ConvImages::sources(const Launch& launch, const Window& window, const Inputs& inputs, std::size_t first,
                                const Arguments& arguments) const {
    ConvSources sources{.window = window};
    for (std::size_t image = 0; image < images_.size(); ++image) {
        sources.images[image] = images_[image].get(launch, inputs[first + image], arguments).rows;
    }
    return sources;
}

} // namespace convoy::cuda

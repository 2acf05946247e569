#pragma once

#include "cuda/gemm/gemm_params.hpp"
#include "cuda/runtime/cuda_device.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cuda {

/// Keeps the constants that are not packed.
void keep_images(CudaPlan& plan, const Problem& problem, const Conv2dOperands& operands);

Offer offer_gemm_conv(MmaKind policy, Device& device, const Problem& problem);
Offer offer_depthwise_backward(Device& device, const Problem& problem);
Offer offer_conv_backward(Device& device, const Problem& problem);

} // namespace convoy::cuda

#pragma once

#include "cuda/gemm/gemm_params.hpp"

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_depthwise(Device& device, const Problem& problem);
Offer offer_gemm_conv(GemmEngine engine, Device& device, const Problem& problem);
Offer offer_conv_backward(Device& device, const Problem& problem);

} // namespace convoy::cuda

#pragma once

#include <convoy/core/device.hpp>

/// The vectorised kernels of the deformable ops and of the convolutions' gradients, in any layout and any type but
/// float64. They serve both modes, except where noted.
namespace convoy::cpu {

Offer offer_simd_deform_conv(Device& device, const Problem& problem);
Offer offer_simd_aggregate(Device& device, const Problem& problem);
Offer offer_simd_conv_backward(Device& device, const Problem& problem);
/// For both deformable ops. In exact mode it gives only the gradients of a weight and a bias.
Offer offer_simd_deform_backward(Device& device, const Problem& problem);

} // namespace convoy::cpu

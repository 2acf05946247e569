#pragma once

#include <convoy/core/device.hpp>

/// Vectorised kernels for dense calls, in both modes, in any layout and any type but float64.
namespace convoy::cpu {

/// For `Binary`, `Activate`, `Copy` and `Pointwise` at any rank, and for the copy that a dense `DetectChanges` makes.
Offer offer_tiled_elementwise(Device& device, const Problem& problem);
Offer offer_simd_softmax(Device& device, const Problem& problem);
Offer offer_simd_reduce(Device& device, const Problem& problem);
/// These work on one axis at a time, and take what is quicker so than a pixel at a time.
Offer offer_resample_by_rows(Device& device, const Problem& problem);
Offer offer_pool_by_rows(Device& device, const Problem& problem);

} // namespace convoy::cpu

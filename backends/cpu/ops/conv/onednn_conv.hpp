#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

/// Dense float32 convolutions in fast mode, for which oneDNN has generated code. Declines everything in a build without
/// oneDNN. Unlike Convoy's own kernels, that library makes a few small allocations in each run.
Offer offer_onednn_conv(Device& device, const Problem& problem);

/// The same, but only for shapes on which it beats Convoy's own kernel. The choice is by rule, since one made by timing
/// would change the results' last bits from run to run.
Offer offer_onednn_conv_where_faster(Device& device, const Problem& problem);

} // namespace convoy::cpu

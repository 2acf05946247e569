#pragma once

#include "cpu/simd/kernels.hpp"
#include "reference/norms/norm_tasks.hpp"

namespace convoy::cpu::simd {

/// Pixels of a norm, without its activation.
struct NormWork {
    Strip target, source;
    StripSize size;
    const float *gains, *biases;
};

/// The norms' kernels for one instruction set. They keep exact mode's order.
struct NormKernels {
    void (*normalise_pixels)(const NormWork& work, float epsilon, bool subtracts_mean);
    /// Each channel's mean, and the sum of its squared differences from that.
    void (*channel_moments)(Strip source, StripSize size, float* means, float* squares);
    void (*normalise_channels)(const NormWork& work, const float* means, const float* scales);
};

} // namespace convoy::cpu::simd

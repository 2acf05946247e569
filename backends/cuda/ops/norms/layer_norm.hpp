#pragma once

#include "cuda/sparse/partition.hpp"

#include <convoy/ops/activation.hpp>

namespace convoy::cuda {

inline constexpr int layer_norm_threads = 256;
/// A thread keeps this many chunks of its pixel in registers, and reads any others again for each step.
inline constexpr int held_chunks = 3;

/// For numbered views.
struct LayerNormParams {
    PixelPartition partition;
    ImageView input, gain, bias;
    std::int32_t lane_shift; ///< The logarithm of the threads that share a pixel.
    float epsilon;
    bool subtracts_mean;
    Activation activation;
};

void launch_layer_norm(const Launch& launch, const LayerNormParams& params);

} // namespace convoy::cuda

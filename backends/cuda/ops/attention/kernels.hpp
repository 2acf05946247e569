#pragma once

#include "cuda/runtime/runtime.hpp"
#include "reference/attention/attention_task.hpp"

namespace convoy::cuda {

inline constexpr int attention_threads = 128;

/// A kernel that takes an `AttentionTask`. Its blocks count through the parts of the output's channels, then the tiles
/// of queries, and then the heads.
struct AttentionKernel {
    KernelFunction<AttentionTask> function = nullptr;
    int shared_bytes = 0;
    int tile_queries = 0, tile_channels = 0;
};

/// On tensor cores, where float32 stands for TF32. It has no function for heads of over 128 channels.
AttentionKernel mma_attention_kernel(const AttentionTask& task);
/// In float32 and in the exact order, for every type and size.
AttentionKernel fma_attention_kernel(const AttentionTask& task);

} // namespace convoy::cuda

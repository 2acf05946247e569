#pragma once

// Hopper's bulk copies, which the TMA unit makes at the request of one thread.

#include "cuda/arch/barriers.cuh"

namespace convoy::cuda {

/// True in one lane of the warp.
__device__ __forceinline__ bool elect_sync() {
    std::uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

/// Copies to shared memory. The thread arrives at the barrier, whose phase then also waits for the bytes.
__device__ __forceinline__ void cp_async_bulk(std::uint32_t target, const char* source, std::uint32_t bytes,
                                              std::uint32_t barrier) {
    mbarrier_arrive_expect_tx(barrier, bytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(target),
        "l"(source), "r"(bytes), "r"(barrier)
        : "memory");
}

/// Copies one tap of successive windows, from the window whose corner is `first` on. The barrier must expect the bytes.
__device__ __forceinline__ void cp_async_bulk_tensor_im2col(std::uint32_t target, const void* tensor_map,
                                                            std::uint32_t barrier, std::int32_t channel, Pixel first,
                                                            std::uint16_t row_offset, std::uint16_t column_offset) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(target),
                 "l"(tensor_map), "r"(barrier), "r"(channel), "r"(first.column), "r"(first.row), "r"(first.image),
                 "h"(column_offset), "h"(row_offset)
                 : "memory");
}

__device__ __forceinline__ void prefetch_tensormap(const void* tensor_map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map) : "memory");
}

/// Takes whole aligned vectors.
__device__ __forceinline__ void cp_async_bulk_prefetch_l2(const char* first, std::uint32_t bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
}

} // namespace convoy::cuda

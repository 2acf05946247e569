#pragma once

#include "cuda/arch/vectors.cuh"

namespace convoy::cuda {

#if __CUDA_ARCH__ >= 800
inline constexpr bool copies_are_asynchronous = true;
#else
inline constexpr bool copies_are_asynchronous = false;
#endif

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ uint4 load_shared(std::uint32_t address) {
    uint4 value;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                 : "r"(address)
                 : "memory");
    return value;
}

/// Loads a value of 4 or 16 bytes.
template <class Value> __device__ __forceinline__ Value in_shared(std::uint32_t address) {
    if constexpr (sizeof(Value) == 16) {
        return bit_cast<Value>(load_shared(address));
    } else {
        static_assert(sizeof(Value) == 4);
        std::uint32_t bits;
        asm volatile("ld.shared.b32 %0, [%1];" : "=r"(bits) : "r"(address) : "memory");
        return bit_cast<Value>(bits);
    }
}

__device__ __forceinline__ void store_shared(std::uint32_t address, uint4 value) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(value.x), "r"(value.y), "r"(value.z),
                 "r"(value.w)
                 : "memory");
}

/// Copies the first `bytes` of 16, followed by zeros, from an address that need only be even.
__device__ __forceinline__ void copy_unaligned(std::uint32_t target, const char* source, int bytes) {
    store_shared(target, load_unaligned(source, bytes));
}

/// Starts to copy the first `bytes` of an aligned 16, followed by zeros, by way of the L1 cache.
__device__ __forceinline__ void cp_async_ca(std::uint32_t target, const char* source, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes) : "memory");
#else
    store_shared(target, first_bytes(load_vector_if(bytes > 0, source), bytes));
#endif
}

/// The same when `wanted`, and otherwise zeros. Copies that share their `bytes` share the work on it.
__device__ __forceinline__ void cp_async_ca_if(bool wanted, std::uint32_t target, const char* source, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0;\n"
                 "@p cp.async.ca.shared.global [%0], [%1], 16, %2;\n"
                 "@!p st.shared.v4.b32 [%0], {0, 0, 0, 0}; }" ::"r"(target),
                 "l"(source), "r"(bytes), "r"(static_cast<std::uint32_t>(wanted))
                 : "memory");
#else
    cp_async_ca(target, source, wanted ? bytes : 0);
#endif
}

/// Starts to copy 16 aligned bytes past the L1 cache.
__device__ __forceinline__ void cp_async_cg(std::uint32_t target, const char* source) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
#else
    store_shared(target, *reinterpret_cast<const uint4*>(source));
#endif
}

/// The same for the first `bytes` of them, followed by zeros.
__device__ __forceinline__ void cp_async_cg(std::uint32_t target, const char* source, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes) : "memory");
#else
    cp_async_ca(target, source, bytes);
#endif
}

/// The whole block starts to copy aligned vectors.
__device__ __forceinline__ void start_block_copy(void* target, const void* source, int bytes) {
#pragma unroll 1
    for (int offset = threadIdx.x * vector_bytes; offset < bytes; offset += blockDim.x * vector_bytes) {
        cp_async_cg(shared_address(target) + offset, static_cast<const char*>(source) + offset);
    }
}

/// From sm_80 on: copies 16 bytes when `wanted`, and otherwise writes zeros.
__device__ __forceinline__ void cp_async_cg_or_zeros(std::uint32_t target, const char* source, bool wanted) {
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(target),
                 "l"(source), "r"(std::uint32_t{wanted})
                 : "memory");
}

/// From sm_80 on: copies 16 bytes when `index < limit`, and otherwise writes nothing.
__device__ __forceinline__ void cp_async_cg_if_below(std::uint32_t target, const char* source, std::uint32_t index,
                                                     std::uint32_t limit) {
    asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, %3; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(target),
                 "l"(source), "r"(index), "r"(limit)
                 : "memory");
}

/// From sm_80 on: waits for all of this thread's copies, committed or not.
__device__ __forceinline__ void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ __forceinline__ void cp_async_commit_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `Pending` of this thread's groups are unfinished.
template <int Pending> __device__ __forceinline__ void cp_async_wait_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

} // namespace convoy::cuda

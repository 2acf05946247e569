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

#pragma once

#include "cuda/arch/fragments.cuh"

namespace convoy::cuda {

/// Four matrices of 8 rows by 16 bytes. Each eight lanes give the rows of one.
__device__ __forceinline__ void ldmatrix(std::uint32_t (&fragment)[4], std::uint32_t row_address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(row_address)
                 : "memory");
}

/// `ldmatrix` of values that are yet to be rounded for tensor cores.
template <class T>
__device__ __forceinline__ void load_operand(std::uint32_t (&fragment)[4], std::uint32_t row_address) {
    ldmatrix(fragment, row_address);
#pragma unroll
    for (std::uint32_t& bits : fragment) {
        bits = mma_operand<T>(bits);
    }
}

/// `ldmatrix`, with each matrix transposed.
__device__ __forceinline__ void ldmatrix_trans(std::uint32_t (&fragment)[4], std::uint32_t row_address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(row_address)
                 : "memory");
}

/// Transposes a matrix of 8 by 8 that the warp holds.
__device__ __forceinline__ std::uint32_t movmatrix_trans(std::uint32_t matrix) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
    return matrix;
}

#define CONVOY_MMA(shape_and_types)                                                                                    \
    asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// Adds 16 rows by 8 columns over 32 bytes of depth. A float stands for TF32.
template <class T>
__device__ __forceinline__ void mma(float* d, const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, Float16>) {
        CONVOY_MMA("m16n8k16.row.col.f32.f16.f16.f32");
    } else if constexpr (std::is_same_v<T, BFloat16>) {
        CONVOY_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    } else {
        CONVOY_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
#else
    if constexpr (!std::is_same_v<T, Float16>) {
        return; // sm_75 has float16 alone, and no plan starts the other kernels there.
    }
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

#undef CONVOY_MMA

/// Each of the block's eight warps multiplies 32 pixels by half of the filters.
template <class T, int Filters> class WarpMma {
public:
    using Storage = T;
    static constexpr int filters = Filters;
    static constexpr int resident_blocks = Filters <= 32 ? 3 : 2;
    static constexpr bool is_asynchronous = false;

    __device__ void start(const float* biases) {
        sums_[0].start(biases != nullptr ? biases + first_filter() : nullptr);
        sums_[1] = sums_[0];
    }
    __device__ static void publish_stage(std::uint32_t /*pixels*/, int /*rows*/) {}

    __device__ void multiply(const char* pixels, const char* weights, int vectors) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int vector = 0; vector < step_vectors; vector += 2) {
            if (vector >= vectors) {
                break;
            }
            std::uint32_t a[2][4];
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                load_operand<T>(a[half], shared_address(pixels) +
                                             vector_offset(first_row() + half * 16 + lane % 16, vector + lane / 16));
            }
#pragma unroll
            for (int filter = 0; filter < warp_filters; filter += 16) {
                std::uint32_t b[4];
                ldmatrix(b, shared_address(weights) + vector_offset(first_filter() + filter + lane / 16 * 8 + lane % 8,
                                                                    vector + lane / 8 % 2));
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    mma<T>(sums_[half].values + filter / 2, a[half], b[0], b[1]);
                    mma<T>(sums_[half].values + filter / 2 + 4, a[half], b[2], b[3]);
                }
            }
        }
    }

    __device__ void store(float* sums) const {
        constexpr int pitch = sums_pitch(Filters);
        sums_[0].template store<pitch>(sums + first_row() * pitch + first_filter());
        sums_[1].template store<pitch>(sums + (first_row() + 16) * pitch + first_filter());
    }

private:
    static constexpr int warp_filters = Filters / 2;
    static_assert(warp_filters % 16 == 0);

    __device__ static int first_row() { return threadIdx.x / 32 % 4 * 32; }
    __device__ static int first_filter() { return threadIdx.x / 128 * warp_filters; }

    SumFragments<warp_filters> sums_[2];
};

} // namespace convoy::cuda

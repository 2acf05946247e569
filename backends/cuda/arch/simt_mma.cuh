#pragma once

#include "cuda/arch/shared_memory.cuh"
#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

/// Each thread sums 4 pixels by an eighth of the filters, one fused multiply-add at a time in the order of the depth.
template <class T, int Filters> class SimtMma {
public:
    using Storage = T;
    static constexpr int filters = Filters;
    static constexpr int resident_blocks = Filters <= 32 ? 3 : 2;
    static constexpr bool is_asynchronous = false;

    __device__ void start(const float* biases) {
#pragma unroll
        for (int j = 0; j < columns; ++j) {
            const float bias = biases != nullptr ? biases[first_filter() + j * 8] : 0;
#pragma unroll
            for (int i = 0; i < rows; ++i) {
                sums_[i][j] = bias;
            }
        }
    }
    __device__ static void publish_stage(std::uint32_t /*pixels*/, int /*rows*/) {}

    __device__ void multiply(const char* pixels, const char* weights, int vectors) {
#pragma unroll 2
        for (int vector = 0; vector < vectors; ++vector) {
            const char* pixel_vectors = pixels + vector_offset(first_row(), vector);
            const char* weight_vectors = weights + vector_offset(first_filter(), vector);
            Vector a[rows];
#pragma unroll
            for (int i = 0; i < rows; ++i) {
                a[i] = *reinterpret_cast<const Vector*>(pixel_vectors + i * 32 * step_bytes);
            }
#pragma unroll
            for (int j = 0; j < columns; ++j) {
                const Vector b = *reinterpret_cast<const Vector*>(weight_vectors + j * 8 * step_bytes);
#pragma unroll
                for (int k = 0; k < vector_values<T>; ++k) {
#pragma unroll
                    for (int i = 0; i < rows; ++i) {
                        sums_[i][j] = fused(widen(a[i].values[k]), widen(b.values[k ^ swap]), sums_[i][j]);
                    }
                }
            }
        }
    }

    __device__ void store(float* sums) const {
#pragma unroll
        for (int i = 0; i < rows; ++i) {
#pragma unroll
            for (int j = 0; j < columns; ++j) {
                sums[(first_row() + i * 32) * sums_pitch(Filters) + first_filter() + j * 8] = sums_[i][j];
            }
        }
    }

private:
    static constexpr int rows = 4, columns = Filters / 8;
    /// Float32 weights are packed with each pair swapped, which puts the two factors in different register banks.
    static constexpr int swap = sizeof(T) == 4 ? 1 : 0;
    struct alignas(vector_bytes) Vector {
        T values[vector_values<T>];
    };

    // The lanes of a warp interleave rows and filters, so that near lanes share their loads from shared memory.
    __device__ static int first_row() { return threadIdx.x / 32 * 4 + (threadIdx.x & 1) + (threadIdx.x >> 3 & 2); }
    __device__ static int first_filter() { return threadIdx.x >> 1 & 7; }

    float sums_[rows][columns];
};

} // namespace convoy::cuda

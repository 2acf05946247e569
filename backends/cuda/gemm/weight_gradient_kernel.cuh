#pragma once

// A weight's gradient is the output's gradient, transposed, times the forward's own tiles, so it reuses their loaders.

#include "cuda/arch/warp_mma.cuh"
#include "cuda/gemm/gemm_kernel.cuh"
#include "cuda/gemm/weight_gradient_params.hpp"

namespace convoy::cuda {

inline constexpr int pixel_tile_bytes = tile_pixels * step_bytes;

/// A warp sums 32 filters by 32 values of the step, on tensor cores.
template <class T> class GradientSums {
public:
    __device__ void add(const char* pixels, const char* gradients, int filters) {
        const int lane = threadIdx.x % 32;
        const std::uint32_t gradient_tile = shared_address(gradients) + first_filter() / 64 * pixel_tile_bytes;
#pragma unroll 4
        for (int pixel = 0; pixel < tile_pixels && first_filter() < filters; pixel += 16) {
            std::uint32_t a[2][4], b[2][4];
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                ldmatrix_trans(a[half],
                               gradient_tile + vector_offset(pixel + lane / 16 * 8 + lane % 8,
                                                             first_filter() % 64 / 8 + half * 2 + lane / 8 % 2));
                ldmatrix_trans(b[half], shared_address(pixels) +
                                            vector_offset(pixel + lane % 16, first_value() / 8 + half * 2 + lane / 16));
            }
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                mma<T>(sums_[i / 4].values + i % 4 * 4, a[i / 4], b[i / 2 % 2][i % 2 * 2], b[i / 2 % 2][i % 2 * 2 + 1]);
            }
        }
    }

    __device__ void store(float* sums) const {
        sums += std::int64_t{blockIdx.x} * 128 * 64 + first_filter() * 64 + first_value();
        sums_[0].template store<64>(sums);
        sums_[1].template store<64>(sums + 16 * 64);
    }

private:
    __device__ static int first_filter() { return threadIdx.x / 32 % 4 * 32; }
    __device__ static int first_value() { return threadIdx.x / 128 * 32; }

    SumFragments<32> sums_[2] = {};
};

/// A thread sums a vector of filters by a vector of the step, over half of the pixels.
template <> class GradientSums<float> {
public:
    __device__ void add(const char* pixels, const char* gradients, int /*filters*/) {
        gradients += filter_vector() / step_vectors * pixel_tile_bytes;
#pragma unroll 8
        for (int index = 0; index < tile_pixels / 2; ++index) {
            const int pixel = half() * (tile_pixels / 2) + index;
            const auto a = Widened<float>::of(
                *reinterpret_cast<const uint4*>(gradients + vector_offset(pixel, filter_vector() % step_vectors)));
            const uint4 b = *reinterpret_cast<const uint4*>(pixels + vector_offset(pixel, value_vector()));
#pragma unroll
            for (int filter = 0; filter < 4; ++filter) {
                sums_[filter].add(b, a.values[filter]);
            }
        }
    }

    __device__ void store(float* sums) const {
        sums += ((std::int64_t{blockIdx.x} * 2 + half()) * 64 + filter_vector() * 4) * 32 + value_vector() * 4;
#pragma unroll
        for (int filter = 0; filter < 4; ++filter) {
            *reinterpret_cast<uint4*>(sums + filter * 32) = sums_[filter].rounded();
        }
    }

private:
    __device__ static int half() { return threadIdx.x / 128; }
    __device__ static int filter_vector() { return threadIdx.x / step_vectors % 16; }
    __device__ static int value_vector() { return threadIdx.x % step_vectors; }

    Widened<float> sums_[4] = {};
};

/// There is one stage: the blocks that share a multiprocessor hide each other's loads.
template <class T, class Loader>
__global__ void __launch_bounds__(gemm_threads, smaller(Loader::resident_blocks, 3))
    weight_gradient_kernel(const __grid_constant__ WeightGradientParamsWith<typename Loader::Sources> params) {
    extern __shared__ __align__(1024) char stages[];
    __shared__ TileRow rows[tile_pixels];
    constexpr int tile_filters = gradient_filter_bytes / sizeof(T);
    const WeightGradientParams& p = params.gemm;
    std::int32_t split = blockIdx.x;
    const int step = p.steps.split(split);
    const int first_filter = p.filter_tiles.split(split) * tile_filters;
    const int group = p.groups.split(split);
    const int filters = min(tile_filters, p.group_filters - first_filter);
    const char* gradient = p.gradient.data + (group * p.group_filters + first_filter) * sizeof(T);
    await_earlier_kernels();

    GradientSums<T> sums;
    const std::int32_t count = p.tiles.target.count();
    const std::int32_t last_tile = min((split + 1) * p.split_tiles, p.tiles.count(count));
    for (std::int32_t tile = split * p.split_tiles; tile < last_tile; ++tile) {
        if (threadIdx.x < tile_pixels) {
            rows[threadIdx.x] = {p.tiles.pixel(tile, threadIdx.x, count), 0};
        }
        __syncthreads();
#pragma unroll 1
        for (int row = threadIdx.x / step_vectors; row < tile_pixels; row += rows_per_pass) {
            const Pixel pixel = rows[row].pixel;
            const char* source =
                gradient + std::int64_t{p.tiles.target.numbering.number(pixel)} * p.gradient.pixel_bytes;
#pragma unroll
            for (int part = 0; part < 2; ++part) {
                const int offset = part * step_bytes + threadIdx.x % step_vectors * vector_bytes;
                const int bytes = pixel.image < 0 ? 0 : max(min(filters * int{sizeof(T)} - offset, vector_bytes), 0);
                const std::uint32_t target = shared_address(stages) + (part + 1) * pixel_tile_bytes +
                                             vector_offset(row, threadIdx.x % step_vectors);
                is_aligned(gradient) ? cp_async_ca(target, source + offset, bytes)
                                     : copy_unaligned(target, source + offset, bytes);
            }
        }
        Loader(params.sources, rows, p.vectors + (std::int64_t{group} * p.steps.value() + step) * step_vectors, 1)
            .load(shared_address(stages));
        cp_async_commit_group();
        cp_async_wait_group<0>();
        __syncthreads();
        sums.add(stages, stages + pixel_tile_bytes, filters);
    }
    sums.store(p.sums);
}

} // namespace convoy::cuda

#pragma once

// Computes a tile's weights from its hidden features, into a box that has a plane of pixels for each filter.

#include "cuda/ops/involution/strips.cuh"

namespace convoy::cuda {

/// A warp takes 32 filters by 32 pixels.
template <class T> __device__ __forceinline__ void generate_by_mma(const TileParams& p, std::int32_t group_block) {
    const PackedGenerator& generator = p.generator;
    const int lane = threadIdx.x % 32;
    const int filter_blocks = generator.filters / generator_block;
    for (int unit = threadIdx.x / 32; unit < filter_blocks * generator.pixel_blocks.value(); unit += blockDim.x / 32) {
        std::int32_t filter_block = unit;
        const std::int32_t first_pixel = generator.pixel_blocks.split(filter_block) * generator_block;
        const std::int64_t packed_block = group_block * filter_blocks + filter_block;
        const uint4* weights =
            static_cast<const uint4*>(generator.weights) + packed_block * generator.slabs * 64 + lane;
        float sums[2][4][4];
#pragma unroll
        for (int eight = 0; eight < 4; ++eight) {
            const float bias = generator.biases[packed_block * generator_block + eight * 8 + lane / 4];
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                sums[eight / 2][i / 2][eight % 2 * 2 + i % 2] = bias;
            }
        }
        std::uint32_t plane = shared_address(tile_memory) + p.hidden.offset + lane / 8 % 2 * p.hidden.plane_bytes;
#pragma unroll 2
        for (int slab = 0; slab < generator.slabs; ++slab, weights += 64, plane += 2 * p.hidden.plane_bytes) {
            const uint4 low = weights[0], high = weights[32];
            const std::uint32_t a[2][4] = {{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}};
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const int pixel = smaller(first_pixel + half * 16 + lane / 16 * 8 + lane % 8, p.hidden.pixels - 1);
                std::uint32_t b[4];
                ldmatrix(b, plane + pixel * vector_bytes);
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    mma<T>(sums[i / 2][half * 2 + i % 2], a[i / 2], b[i % 2 * 2], b[i % 2 * 2 + 1]);
                }
            }
        }
#pragma unroll
        for (int eight = 0; eight < 4; ++eight) {
            const int filter = filter_block * generator_block + eight * 8 + lane / 4;
            const int shared_offset =
                p.weights.offset + filter * p.weights.channel_pitch + (first_pixel + lane % 4 * 2) * 2;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const float* pair = sums[eight / 2][i] + eight % 2 * 2;
                if (filter < p.groups * p.taps) {
                    shared_at<std::uint32_t>(shared_offset + i * 16) = cvt_rn_pair<T>(pair[0], pair[1]);
                }
            }
        }
    }
}

/// A thread takes 16 filters of a pixel, in exact mode's order.
template <class T> __device__ __forceinline__ void generate_by_fma(const TileParams& p, std::int32_t group_block) {
    constexpr int filters = 16;
    const PackedGenerator& generator = p.generator;
    const int count = divide_up(p.groups * p.taps, filters) * p.hidden.pixels;
    for (int index = threadIdx.x; index < count; index += blockDim.x) {
        std::int32_t part = index;
        const std::int32_t pixel = p.hidden.slab_pixels.split(part);
        const std::int64_t first = std::int64_t{group_block} * generator.filters + part * filters;
        const float* weights = static_cast<const float*>(generator.weights) + first % generator_block +
                               first / generator_block * generator_block * generator.slabs * slab_channels;
        float sums[filters];
#pragma unroll
        for (int i = 0; i < filters; ++i) {
            sums[i] = generator.biases[first + i];
        }
#pragma unroll 1
        for (int plane = 0; plane < p.hidden.planes.value(); ++plane) {
            const auto vector =
                vector_at<T>(tile_memory + p.hidden.offset + plane * p.hidden.plane_bytes + pixel * vector_bytes);
#pragma unroll
            for (int channel = 0; channel < vector_values<T>; ++channel, weights += generator_block) {
#pragma unroll
                for (int i = 0; i < filters; i += 4) {
                    const auto four = vector_at<float>(weights + i);
#pragma unroll
                    for (int j = 0; j < 4; ++j) {
                        sums[i + j] = fused(widen(vector.values[channel]), four.values[j], sums[i + j]);
                    }
                }
            }
        }
#pragma unroll
        for (int i = 0; i < filters; ++i) {
            if (const int filter = part * filters + i; filter < p.groups * p.taps) {
                shared_at<T>(p.weights.offset + filter * p.weights.channel_pitch + pixel * sizeof(T)) =
                    narrow<T>(sums[i]);
            }
        }
    }
}

} // namespace convoy::cuda

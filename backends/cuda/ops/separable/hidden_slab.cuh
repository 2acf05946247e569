#pragma once

// The expansion and the depthwise convolution of a quad and a slab. The product is laid out with channels as rows, and
// pixels dealt to its columns so that a thread ends with the whole halo of one tile: the window then slides in
// registers.

#include "cuda/ops/separable/batch.cuh"

namespace convoy::cuda::separable {

/// A warp's copy, in shared memory, of the constants of one slab.
class SlabConstants {
public:
    __device__ __forceinline__ explicit SlabConstants(const SeparableParams& p)
        : data_(BlockPixels::shared<char>(p.constants_at + threadIdx.x / 32 * p.slab_bytes)) {}

    /// Starts to replace them.
    __device__ __forceinline__ void fetch(const SeparableParams& p, int slab) {
        if (slab == slab_) {
            return;
        }
        slab_ = slab;
        __syncwarp();
#pragma unroll 1
        for (int offset = threadIdx.x % 32 * vector_bytes; offset < p.slab_bytes; offset += 32 * vector_bytes) {
            // By way of the L1 cache: all warps of the GPU may want the same few lines.
            cp_async_ca(shared_address(data_ + offset), p.packed + (slab * p.slab_bytes + offset), vector_bytes);
        }
        cp_async_commit_group();
    }

    __device__ __forceinline__ static void await() {
        cp_async_wait_group<0>();
        __syncwarp();
    }

    __device__ __forceinline__ uint4 fragment(int step) const {
        return reinterpret_cast<const uint4*>(data_)[step * 32 + threadIdx.x % 32];
    }
    __device__ __forceinline__ float2 pair(const SeparableParams& p, int index) const {
        return reinterpret_cast<const float2*>(data_ + p.pairs_at)[index * 8 + threadIdx.x % 32 / 4];
    }

private:
    char* data_;
    int slab_ = -1;
};

/// `Rows` rows of a halo: for each pair of pixels, the first channel's two values and then the second's.
template <class T, int Taps, int Stride, int Rows> struct HaloBand {
    static constexpr int row_pairs = TileHalo{Taps, Stride}.row_pairs(), pairs = Rows * row_pairs;
    static constexpr int step_bytes = TileHalo{Taps, Stride}.step_bytes();
    float values[pairs * 4];

    __device__ __forceinline__ float& at(int row, int column, int channel) {
        return values[(row * row_pairs + column / 2) * 4 + channel * 2 + column % 2];
    }

    /// A lane's row of the matrices of two pairs. An odd last pair is read twice.
    __device__ __forceinline__ static std::uint32_t rows_of(std::uint32_t first, int pair) {
        return first + pair * 256 + threadIdx.x % (pair + 1 < pairs ? 32 : 16) * vector_bytes;
    }

    __device__ __forceinline__ void add_step(const uint4 weights, std::uint32_t first) {
        const std::uint32_t a[] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
        for (int pair = 0; pair < pairs; pair += 2) {
            std::uint32_t b[4];
            ldmatrix(b, rows_of(first, pair));
            mma<T>(values + pair * 4, a, b[0], b[1]);
            if (pair + 1 < pairs) {
                mma<T>(values + pair * 4 + 4, a, b[2], b[3]);
            }
        }
    }

    __device__ __forceinline__ void expand(const SeparableParams& p, const SlabConstants& constants,
                                           std::uint32_t first) {
        const float2 biases = constants.pair(p, 0);
#pragma unroll
        for (int i = 0; i < pairs * 4; ++i) {
            values[i] = i % 4 < 2 ? biases.x : biases.y;
        }
        add_step(constants.fragment(0), first);
#pragma unroll 1
        for (int step = 1; step < p.steps; ++step) {
            add_step(constants.fragment(step), first + step * step_bytes);
        }
        apply_activation<ActivationSet::quick>(values, p.expansion_activation);
    }

    __device__ __forceinline__ void zero_padding(std::uint32_t rows, std::uint32_t columns) {
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const std::uint32_t inside = (rows >> row & 1U) != 0 ? columns : 0;
#pragma unroll
            for (int i = 0; i < TileHalo{Taps, Stride}.side() * 2; ++i) {
                at(row, i / 2, i % 2) = (inside >> i / 2 & 1U) != 0 ? at(row, i / 2, i % 2) : 0;
            }
        }
    }

    /// Without an expansion.
    __device__ __forceinline__ void load(std::uint32_t first) {
#pragma unroll
        for (int pair = 0; pair < pairs; pair += 2) {
            std::uint32_t words[4];
            ldmatrix_trans(words, rows_of(first, pair));
            const Widened<T> loaded = Widened<T>::of({words[0], words[1], words[2], words[3]});
#pragma unroll
            for (int i = 0; i < (pair + 1 < pairs ? 8 : 4); ++i) {
                values[pair * 4 + i] = loaded.values[i];
            }
        }
    }
};

/// Where a row of 8 pixels of one channel lies in a tile's four matrices. The turn keeps a warp's stores apart.
__device__ __forceinline__ int hidden_offset(int tile, int matrix, int channel) {
    return tile * 512 + matrix * 128 + (channel + tile * 2) % 8 * vector_bytes;
}

template <class T, int Taps, int Stride>
__device__ __forceinline__ void compute_slab(const SeparableParams& p, const TileBatch& batch, SlabConstants& constants,
                                             int quad, int slab, int next_slab) {
    constexpr TileHalo halo{Taps, Stride};
    constexpr int side = halo.side(), band_rows = Taps == 3 ? 3 : 2;
    constexpr bool holds_weights = Taps == 3;
    constexpr int area = tile_side * tile_side;
    const int lane = threadIdx.x % 32;
    const TileInput tile = batch.inputs[quad * quad_tiles + lane % 4];
    const bool has_padding = __any_sync(all_lanes, (tile.rows & tile.columns) != (1U << side) - 1);
    const std::uint32_t halos = shared_address(BlockPixels::shared<char>()) + quad * p.steps * halo.step_bytes();
    SlabConstants::await();

    float sums[2 * area];
#pragma unroll
    for (int top = 0; top < side; top += band_rows) {
        HaloBand<T, Taps, Stride, band_rows> band;
        const std::uint32_t first = halos + top * halo.row_pairs() * 256;
        if (p.shape.expands) {
            band.expand(p, constants, first);
            if (has_padding) {
                band.zero_padding(tile.rows >> top, tile.columns);
            }
        } else {
            band.load(first + slab * halo.step_bytes());
        }
        const float2 biases = constants.pair(p, 1);
        // Where they fit in registers, the next slab's constants can be on their way during the sums.
        float2 weights[Taps][Taps];
        const auto load_weights = [&](int ky) {
#pragma unroll
            for (int kx = 0; kx < Taps; ++kx) {
                weights[ky][kx] = constants.pair(p, 2 + ky * Taps + kx);
            }
        };
        if constexpr (holds_weights) {
#pragma unroll
            for (int ky = 0; ky < Taps; ++ky) {
                load_weights(ky);
            }
            if (top + band_rows >= side) {
                constants.fetch(p, next_slab);
            }
        }
#pragma unroll
        for (int ky = 0; ky < Taps; ++ky) {
            if constexpr (!holds_weights) {
                load_weights(ky);
            }
#pragma unroll
            for (int pixel = 0; pixel < area; ++pixel) {
                const int row = pixel / tile_side * Stride + ky - top;
#pragma unroll
                for (int kx = 0; kx < Taps; ++kx) {
                    if (row >= 0 && row < band_rows) {
                        const int column = pixel % tile_side * Stride + kx;
                        const float2 sum = ky + kx == 0 ? biases : float2{sums[pixel], sums[area + pixel]};
                        sums[pixel] = fused(band.at(row, column, 0), weights[ky][kx].x, sum.x);
                        sums[area + pixel] = fused(band.at(row, column, 1), weights[ky][kx].y, sum.y);
                    }
                }
            }
        }
    }
    if constexpr (!holds_weights) {
        constants.fetch(p, next_slab);
    }
    apply_activation<ActivationSet::quick>(sums, p.depthwise_activation);

    // Channels that do not exist must be zero, whatever the input held.
    const bool has_second = slab * slab_channels + 8 < p.shape.hidden;
    char* hidden =
        BlockPixels::shared<char>(p.hidden_at + (quad * p.slabs.value() + slab) * SeparableParams::quad_bytes);
#pragma unroll
    for (int matrix = 0; matrix < 4; ++matrix) {
        const uint4 vector = reinterpret_cast<const Widened<T>*>(sums)[matrix].rounded();
        *reinterpret_cast<uint4*>(hidden + hidden_offset(lane % 4, matrix, lane / 4)) =
            matrix < 2 || has_second ? vector : uint4{};
    }
}

} // namespace convoy::cuda::separable

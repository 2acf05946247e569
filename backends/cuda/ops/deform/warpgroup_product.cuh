#pragma once

// What `WarpProduct` does, with wgmma. Each warp has 16 rows by all the columns. If a product `is_asynchronous`, `add`
// only starts it, for all four slices, and `await` ends it.

#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/ops/deform/warp_product.cuh"

namespace convoy::cuda {

/// Reads both tiles from shared memory, so it takes no registers beside the sums. TF32 must be stored rounded.
template <class T, int Columns> struct SharedWarpgroupProduct {
    static constexpr bool is_asynchronous = true;
    static constexpr int blocks = 1, columns = Columns;

    SumFragments<Columns> sums[1];

    __device__ __forceinline__ static void publish() { fence_proxy_async(); }

    __device__ __forceinline__ void add(const DepthInRows& tiles, int /*slices*/) {
        const std::uint32_t left = held(tiles.left - threadIdx.x / 32 % 4 * 16 * step_bytes);
        pin(sums[0].values);
        wgmma_fence();
#pragma unroll
        for (int vector = 0; vector < step_vectors; vector += 2) {
            wgmma<T>(sums[0].values, weights_descriptor(left) + vector, weights_descriptor(tiles.right) + vector);
        }
        wgmma_commit_group();
    }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin(sums[0].values);
    }
};

/// Takes the left tile through registers, where it is rounded or split, `Slices` at a time.
template <class T, MmaKind Kind, int Columns, int Slices, bool IsAsynchronous = false> struct WarpgroupProduct {
    static constexpr bool is_asynchronous = IsAsynchronous;
    static constexpr int blocks = 1, columns = Columns;

    SumFragments<Columns> sums[1];

    __device__ __forceinline__ static void publish() { fence_proxy_async(); }

    template <class Tiles> __device__ __forceinline__ void add(const Tiles& tiles, int slices) {
        if constexpr (IsAsynchronous) {
            static_assert(Slices * 2 == step_vectors);
            start(tiles, 0);
        } else {
            int slice = 0;
#pragma unroll 1
            do {
                start(tiles, slice);
                await();
                slice += Slices;
            } while (slice < slices && Slices * 2 < step_vectors);
        }
    }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin_operands();
        if constexpr (splits) {
#pragma unroll
            for (int i = 0; i < Columns / 2; ++i) {
                sums[0].values[i] += recent_.values[i];
            }
        }
    }

private:
    static constexpr bool splits = Kind == MmaKind::split;

    template <class Tiles> __device__ __forceinline__ void start(const Tiles& tiles, int first_slice) {
#pragma unroll
        for (int slice = 0; slice < Slices; ++slice) {
            tiles.load_left(left_[slice], 0, first_slice + slice);
            if constexpr (splits) {
                split_left(left_[slice], brackets_[slice]);
            } else {
                round_fragment<T>(left_[slice]);
            }
        }
        recent_.start(nullptr);
        pin_operands();
        wgmma_fence();
#pragma unroll
        for (int slice = 0; slice < Slices; ++slice) {
            const std::uint64_t right = weights_descriptor(tiles.right) + (first_slice + slice) * 2;
            if constexpr (splits) {
                wgmma<BFloat16>(recent_.values, brackets_[slice], right + Columns * step_vectors);
                wgmma<float>(recent_.values, left_[slice], right);
            } else {
                wgmma<T>(sums[0].values, left_[slice], right);
            }
        }
        wgmma_commit_group();
    }

    __device__ __forceinline__ void pin_operands() {
        pin(splits ? recent_.values : sums[0].values);
        pin(left_);
        if constexpr (splits) {
            pin(brackets_);
        }
    }

    SumFragments<Columns> recent_; ///< See `WarpProduct::split_slices`.
    std::uint32_t left_[Slices][4], brackets_[Slices][4];
};

/// A tile of 128 columns has a multiprocessor to itself, and the registers to sample while it multiplies.
template <int Columns>
using SplitWarpgroupProduct = WarpgroupProduct<float, MmaKind::split, Columns, Columns == 128 ? 4 : 2, Columns == 128>;

} // namespace convoy::cuda

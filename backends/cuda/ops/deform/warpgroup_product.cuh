#pragma once

// What `WarpProduct` does, with wgmma. Each warp has 16 rows by all the columns. If a product `is_asynchronous`, `add`
// only starts it, for all four slices, and `await` ends it.

#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/ops/deform/warp_product.cuh"

namespace convoy::cuda {

template <int Columns>
__device__ __forceinline__ void add_sums(SumFragments<Columns>& sums, const SumFragments<Columns>& more) {
#pragma unroll
    for (int i = 0; i < Columns / 2; ++i) {
        sums.values[i] += more.values[i];
    }
}

/// Reads both tiles from shared memory, so the warps are free until they await it. It takes the left tile as `store`
/// leaves it.
template <class T, MmaKind Kind, int Columns> struct SharedWarpgroupProduct {
    static constexpr bool is_asynchronous = true, splits = Kind == MmaKind::split;
    static constexpr int blocks = 1, columns = Columns, left_tiles = splits ? 2 : 1;

    SumFragments<Columns> sums[1];

    __device__ __forceinline__ static void store(std::uint32_t address, uint4 vector) {
        std::uint32_t words[] = {vector.x, vector.y, vector.z, vector.w}, brackets[4];
        if constexpr (splits) {
            split_left(words, brackets);
            store_shared(address + sample_tile_bytes, {brackets[0], brackets[1], brackets[2], brackets[3]});
        } else {
            round_fragment<T>(words);
        }
        store_shared(address, {words[0], words[1], words[2], words[3]});
    }

    __device__ __forceinline__ static void publish() { fence_proxy_async(); }

    __device__ __forceinline__ void add(const DepthInRows& tiles, int /*slices*/) {
        const std::uint64_t left = weights_descriptor(held(tiles.left - threadIdx.x / 32 % 4 * 16 * step_bytes));
        const std::uint64_t right = weights_descriptor(tiles.right);
        auto& target = splits ? recent_.values : sums[0].values;
        recent_.start(nullptr);
        pin(target);
        if constexpr (splits) {
            start_step<BFloat16>(target, left + sample_tile_bytes / vector_bytes, right + Columns * step_vectors);
        }
        start_step<T>(target, left, right);
        wgmma_commit_group();
    }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin(splits ? recent_.values : sums[0].values);
        if constexpr (splits) {
            add_sums(sums[0], recent_);
        }
    }

private:
    template <class Factor>
    __device__ __forceinline__ static void start_step(float (&target)[Columns / 2], std::uint64_t left,
                                                      std::uint64_t right) {
        wgmma_fence();
#pragma unroll
        for (int vector = 0; vector < step_vectors; vector += 2) {
            wgmma<Factor>(target, left + vector, right + vector);
        }
    }

    SumFragments<Columns> recent_; ///< See `WarpProduct::split_slices`.
};

/// Takes the left tile through registers, where it is rounded or split, `Slices` at a time.
template <class T, MmaKind Kind, int Columns, int Slices, bool IsAsynchronous = false>
struct WarpgroupProduct : PlainLeftTile {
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
            add_sums(sums[0], recent_);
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
        const std::uint64_t right = weights_descriptor(tiles.right) + first_slice * 2;
        if constexpr (splits) {
            start_slices<BFloat16>(recent_.values, brackets_, right + Columns * step_vectors);
        }
        start_slices<T>(splits ? recent_.values : sums[0].values, left_, right);
        wgmma_commit_group();
    }

    template <class Factor>
    __device__ __forceinline__ static void start_slices(float (&target)[Columns / 2],
                                                        const std::uint32_t (&left)[Slices][4], std::uint64_t right) {
        wgmma_fence();
#pragma unroll
        for (int slice = 0; slice < Slices; ++slice) {
            wgmma<Factor>(target, left[slice], right + slice * 2);
        }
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

#pragma once

#include "cuda/ops/conv/halo/warp_tile.cuh"

namespace convoy::cuda::halo {

/// Once its warps have come here, the oldest stage is full and the one before it is free.
__device__ __forceinline__ void exchange_stage(const Params& p, const Role& role, bool whole_block) {
    static_assert(max_stages == 4);
    p.stages == 2 ? cp_async_wait_group<0>() : p.stages == 3 ? cp_async_wait_group<1>() : cp_async_wait_group<2>();
    if (whole_block) {
        bar_sync(0, blockDim.x);
    } else if (p.has_copiers) {
        bar_sync(max_warps / 2 + role.team, (p.team_warps.value() + p.copying_warps.value()) * 32);
    } else {
        role.sync_team(p);
    }
}

template <class T, int Filters>
__global__ void __launch_bounds__(max_warps * 32, 1) halo_conv(const __grid_constant__ Params p) {
    fetch_parameters(p);
    const Role role(p);
    if (!p.weights_are_constant) {
        await_earlier_kernels();
    }
    const int first_units = p.keeps_weights ? p.units : min(p.units, (p.stages - 1) * p.chunk_units);
    copy_weights(p, role, 0, first_units, block_address(p.weights_at), threadIdx.x / 32, blockDim.x / 32);
    const int filters = p.parts.value() * Filters;
    start_block_copy(block_memory(p.biases_at), p.biases + role.filter_block * filters, filters * sizeof(float));
    cp_async_commit_group();
    fill_tables(p);
    __syncthreads();
    await_earlier_kernels();

    const TileFinder finder(p.target);
    const int rounds = divide_up(max(finder.count() - role.tile_block, 0), p.teams * p.tile_blocks);
    Loader<T> loader(p, role, finder, role.multiplies && p.has_copiers ? 0 : rounds);
    // Where the block moves in step, every other four warps copy after they have multiplied, and not before. The tensor
    // cores then have work while the others copy.
    const bool copies_late = !p.keeps_weights && !p.has_copiers && (held(threadIdx.x) & 128U) != 0;
#pragma unroll 1
    for (int stage = copies_late ? 2 : 1; stage < p.stages; ++stage) {
        loader.request();
    }
#pragma unroll 1
    for (int round = 0, stage = 0; round < rounds; ++round) {
        WarpTile<T, Filters> tile(p, role);
        const bool works = role.multiplies && role.position(p, round) < finder.count() && tile.has_filters();
#pragma unroll 1
        for (int chunk = 0; chunk < p.chunks; ++chunk, stage = stage + 1 < p.stages ? stage + 1 : 0) {
            if (!copies_late) {
                exchange_stage(p, role, !p.keeps_weights || round + chunk == 0);
            }
            loader.request();
            if (copies_late) {
                exchange_stage(p, role, true);
            }
            if (works) {
                tile.multiply(
                    block_address((stage * p.teams + role.team) * p.halo_bytes),
                    block_address(p.weights_at + (p.keeps_weights ? chunk : stage) * p.chunk_units * p.unit_bytes),
                    min(p.chunk_units, p.units - chunk * p.chunk_units));
            }
        }
        tile.add_biases();
        if (p.splits > 1) {
            __syncthreads();
            if (works) {
                tile.hand_over();
            }
            __syncthreads();
        }
        if (works) {
            tile.finish(finder.at(role.position(p, round)));
        }
    }
    cp_async_wait_group<0>();
}

template <class T> KernelFunction<Params> kernel_for(int filters) {
    return filters == 16 ? halo_conv<T, 16> : halo_conv<T, 32>;
}

} // namespace convoy::cuda::halo

#pragma once

#include "cuda/arch/warpgroup_mma.cuh"
#include "cuda/ops/conv/tma/producers.cuh"
#include "cuda/ops/conv/tma/register_epilogue.cuh"

namespace convoy::cuda {

/// A warpgroup that multiplies `Blocks` times 64 pixels by `Filters`.
template <class T, int Blocks, int Filters> class Consumer {
public:
    __device__ __forceinline__ Consumer(const TmaConvParams& p, const TileWork& work, RingCursor pixels,
                                        RingCursor weights, int warpgroup)
        : p_(p), work_(work), pixels_(pixels), weights_(weights), warpgroup_(warpgroup),
          first_row_(p.tiling.shares_tiles ? warpgroup * Blocks * block_pixels : 0),
          shared_taps_(held(work.gathers ? 1 : p.tiling.walk.shared_taps)),
          step_loads_(work.gathers ? p.window.rows.taps * p.window.columns.taps : p.tiling.walk.step_loads),
          pixel_vectors_(held(p.tiling.pixel_bytes / vector_bytes)),
          tap_vectors_(held(p.window.columns.dilation * pixel_vectors_)),
          pixel_format_(held(format_of(p.tiling.pixel_bytes))) {}

    __device__ __forceinline__ void run() {
        const TmaTiling& tiling = p_.tiling;
        const bool alternates = !tiling.shares_tiles;
        const std::int32_t tile_loads = tiling.steps / shared_taps_;
        const std::int32_t blocks = gridDim.x;
        for (std::int32_t index = blockIdx.x + (alternates ? warpgroup_ * blocks : 0); index < work_.tiles;
             index += alternates ? 2 * blocks : blocks) {
            const TileWork::Tile tile = work_.tile(tiling, index);
            SumFragments<Filters> sums[Blocks];
            sums[0].start(p_.biases + tile.filter_tile * Filters);
#pragma unroll
            for (int block = 1; block < Blocks; ++block) {
                sums[block] = sums[0];
            }
            if (index < 2 * blocks) {
                await_earlier_kernels();
            }
            const int row = first_row_ + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
            Epilogue epilogue(p_, work_, tile.first_position + row, tile.filter_tile * Filters);
            // A phase is known by its parity alone, so a warpgroup must not look at the rings before its turn.
            if (alternates && index >= blocks) {
                pixels_.skip(tile_loads);
                weights_.skip(tiling.steps);
                bar_sync<256>(2 + warpgroup_);
            }
            multiply(sums, alternates && index + blocks < work_.tiles);
            epilogue.finish(reinterpret_cast<typename Epilogue::Sums&>(sums));
        }
    }

private:
    using Epilogue = RegisterEpilogue<T, Blocks, Filters>;

    __device__ __forceinline__ void multiply(SumFragments<Filters> (&sums)[Blocks], bool passes_turn) {
        const TmaTiling& tiling = p_.tiling;
        if (tiling.keeps_weights) {
            weights_.rewind();
        }
        // The stages of a step are released during the next one.
        const std::uint32_t is_first_lane = threadIdx.x % 32 == 0,
                            frees_weights = is_first_lane && !tiling.keeps_weights;
        std::uint32_t used_pixels = 0, used_weights = 0;
        std::uint32_t releases_pixels = 0, releases_weights = 0;
        const auto release = [&] {
            mbarrier_arrive_if(releases_pixels, used_pixels);
            mbarrier_arrive_if(releases_weights, used_weights);
        };
        const auto multiply_steps = [&](auto slices, std::int32_t steps) {
            repeat(steps * step_loads_, [&] {
                pixels_.await_filled();
                if (work_.gathers) {
                    fence_proxy_async();
                }
                std::uint32_t first = pixels_.first_vector() + first_row_ * pixel_vectors_;
                repeat(shared_taps_, [&] {
                    weights_.await_filled();
                    // nvcc 12.0 crashes on `slices` itself as the argument.
                    start_products<decltype(slices)::value>(sums, first, weights_.first_vector());
                    first += tap_vectors_;
                    wgmma_wait_group<1>();
                    release();
                    used_weights = weights_.emptied();
                    releases_pixels = 0;
                    releases_weights = frees_weights;
                    weights_.advance();
                });
                used_pixels = pixels_.emptied();
                releases_pixels = is_first_lane;
                pixels_.advance();
            });
        };
        pin_sums(sums);
#pragma unroll 1
        for (int source = 0; source < p_.source_count; ++source) {
            const std::uint32_t slices = divide_up(p_.sources[source].channels, 16);
            if (slices >= 4) {
                multiply_steps(Constant<4>(), slices / 4);
            }
            if (slices % 4 == 3) {
                multiply_steps(Constant<3>(), 1);
            } else if (slices % 4 == 2) {
                multiply_steps(Constant<2>(), 1);
            } else if (slices % 4 == 1) {
                multiply_steps(Constant<1>(), 1);
            }
        }
        if (passes_turn) {
            bar_arrive<256>(3 - warpgroup_);
        }
        wgmma_wait_group<0>();
        pin_sums(sums);
        release();
    }

    /// A slice is 16 channels. The swizzle follows the address, so the pixels may start at any row.
    template <int Slices>
    __device__ __forceinline__ void start_products(SumFragments<Filters> (&sums)[Blocks], std::uint32_t pixels,
                                                   std::uint32_t weights) const {
        wgmma_fence();
#pragma unroll
        for (int slice = 0; slice < Slices; ++slice) {
#pragma unroll
            for (int block = 0; block < Blocks; ++block) {
                wgmma<T>(sums[block].values,
                         descriptor(pixel_format_, pixels + block * block_pixels * pixel_vectors_ + slice * 2),
                         descriptor(format_of(step_bytes), weights + slice * 2));
            }
        }
        wgmma_commit_group();
    }

    /// A descriptor's upper half, for rows of that many bytes with the swizzle of the same width.
    __device__ __forceinline__ static std::uint32_t format_of(std::uint32_t row_bytes) {
        return (3 - row_bytes / 64) << 30 | row_bytes / 2;
    }
    __device__ __forceinline__ static std::uint64_t descriptor(std::uint32_t format, std::uint32_t first_vector) {
        return std::uint64_t{format} << 32 | first_vector;
    }

    __device__ __forceinline__ static void pin_sums(SumFragments<Filters> (&sums)[Blocks]) {
#pragma unroll
        for (SumFragments<Filters>& block : sums) {
            pin(block.values);
        }
    }

    const TmaConvParams& p_;
    const TileWork& work_;
    RingCursor pixels_, weights_;
    int warpgroup_, first_row_, shared_taps_, step_loads_, pixel_vectors_, tap_vectors_;
    std::uint32_t pixel_format_;
};

template <class T, int Blocks, int Filters>
__global__ void __launch_bounds__(tma_threads, is_light(Blocks* block_pixels, Filters) ? 2 : 1)
    tma_conv_kernel(const __grid_constant__ TmaConvParams p) {
    constexpr bool light = is_light(Blocks * block_pixels, Filters);
    extern __shared__ __align__(1024) char stages[];
    __shared__ StageBarriers barriers[2][tma_max_stages];
    const TmaTiling& tiling = p.tiling;
    const int warp = held(threadIdx.x / 32);
    if (warp == 9 && p.gathers_below <= max_pixels && threadIdx.x % 32 < p.source_count) {
        prefetch_tensormap(&p.maps[threadIdx.x % 32]);
    }
    if (p.target.is_sparse() || !p.weights_are_constant) {
        await_earlier_kernels();
    }
    const std::int32_t count = __shfl_sync(all_lanes, p.target.count(), 0);
    TileWork work{count < p.gathers_below};
    work.positions = work.gathers ? count : tiling.walk.positions;
    work.tiles = divide_up(work.positions, tiling.tile_pixels) * tiling.filter_tiles.value();
    if (static_cast<std::int32_t>(blockIdx.x) >= work.tiles) {
        return;
    }
    if (warp < 2) {
        barriers[warp][threadIdx.x % 32].start(warp == 0 && work.gathers ? gather_threads : 1,
                                               tiling.shares_tiles ? 8 : 4);
    }
    __syncthreads();

    const std::uint32_t first_vector = shared_address(stages) / vector_bytes;
    const RingCursor weights(tiling.weights, first_vector, barriers[1]);
    const RingCursor pixels(tiling.pixels, first_vector + tiling.weights.stages.value() * tiling.weights.stage_vectors,
                            barriers[0]);
    if (warp < 8) {
        setmaxnreg_inc<light ? 96 : 224>();
        Consumer<T, Blocks, Filters>(p, work, pixels, weights, warp / 4).run();
    } else {
        setmaxnreg_dec<light ? 48 : 56>();
        if (work.gathers) {
            gather_pixels(p, work, pixels, weights, warp == 8);
        } else if (warp == 8) {
            request_weights(p, work, weights);
        } else if (warp == 9) {
            request_pixels(p, work, pixels);
        }
    }
}

template <class T, int Blocks, int Filters> TmaKernel tma_kernel() {
    return {tma_conv_kernel<T, Blocks, Filters>, Blocks * block_pixels, Filters};
}

} // namespace convoy::cuda

#pragma once

// A convolution in one launch, whose cost follows the number of dirty pixels. Each block lists its own share of those,
// gathers their windows into shared memory, multiplies with mma, and compares and publishes from its registers.

#include "cuda/ops/conv/gather/warp_tile.cuh"
#include "cuda/sparse/pixel_shares.cuh"

namespace convoy::cuda::gather {

struct StaticMemory {
    BlockShare::Memory share;
    std::uint32_t steps[consumer_warps][32]; ///< For each of a warp's pixels.
    WeightCopies::Barriers barriers;
};
static_assert(sizeof(StaticMemory) + 128 <= most_static_bytes);

/// Starts to copy the tables, and the blocks bring the weights into the L2 cache between them.
__device__ __forceinline__ void fetch_constants(const Params& p) {
    constexpr int step = 64;
    const int weight_bytes = p.rounds * p.weight_round_bytes;
    start_block_copy(block_memory<char>(p.biases_at), p.weights + weight_bytes, p.bias_bytes);
    start_block_copy(block_memory<char>(p.depth_at), p.depth, p.rounds * round_vectors * sizeof(DepthEntry));
    cp_async_commit_group();
#pragma unroll 1
    for (int offset = (threadIdx.x * gridDim.x + blockIdx.x) * step; offset < weight_bytes;
         offset += threads * gridDim.x * step) {
        prefetch_l2(p.weights + offset);
    }
}

/// A thread takes a pixel. Those from `count` up to `padded` read nothing and store nothing.
__device__ __forceinline__ void describe_segment(const Params& p, const BlockShare& share, int pass, std::int32_t first,
                                                 int count, int padded) {
#pragma unroll 1
    for (int index = threadIdx.x; index < padded; index += threads) {
        const bool exists = index < count;
        const Pixel pixel = share.at(pass, first + min(index, count - 1));
        const float threshold = exists && share.is_sparse() ? p.changes.thresholds[pixel.image] : -1;
#pragma unroll 1
        for (int source = 0; source < p.source_count; ++source) {
            const WindowPlace place = place_window(p.window, p.sources[source], pixel);
            block_memory<WindowPlace>(p.places_at)[source * p.segment_pixels + index] = {place.first,
                                                                                         exists ? place.taps : 0};
        }
        block_memory<OutputPixel>(p.outputs_at)[index] = {exists ? p.shares.pixels.number(pixel) : -1, threshold};
    }
}

/// Says whether a lane's pixel is to be stored. `steps` are those of the team's first warp.
__device__ __forceinline__ bool decide(const Params& p, const BlockShare& share, OutputPixel own,
                                       const std::uint32_t (*steps)[32], bool marks) {
    if (own.number < 0 || !share.is_sparse()) {
        return own.number >= 0;
    }
    std::uint32_t sum = 0;
#pragma unroll 1
    for (int part = 0; part < p.team_warps.value(); ++part) {
        sum += steps[part][threadIdx.x % 32];
    }
    const bool is_published = sum > ChangeMeter(own.threshold).limit(p.shares.size.channels);
    if (marks) {
        share.mark(p.shares.pixels.pixel(own.number), is_published);
    }
    return is_published;
}

/// The multiplying warps' work on a segment of `count` pixels.
template <class Tile>
__device__ __forceinline__ void consume(const Params& p, const BlockShare& share, StaticMemory& fixed,
                                        const Segment& segment, int count, int warp) {
    const int lane = threadIdx.x % 32;
    std::int32_t team = warp;
    const int part = p.team_warps.split(team), first_pixel = team * Tile::pixels;
    int slot = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += segment.batch_pixels) {
        const auto end_batch = [&] {
            p.team_warps.value() > 1 && share.is_sparse() ? bar_sync<consumer_warps * 32>(2) : __syncwarp();
        };
        if (first_pixel >= min(segment.batch_pixels, count - first)) {
#pragma unroll 1
            for (int round = 0; round < p.rounds; round += segment.stage_rounds, slot = next_slot(slot)) {
                exchange_stage();
            }
            end_batch();
            continue;
        }
        const OutputPixel* outputs = block_memory<const OutputPixel>(p.outputs_at) + first + first_pixel;
        Tile tile(p, part, outputs);
#pragma unroll 1
        for (int round = 0; round < p.rounds; round += segment.stage_rounds, slot = next_slot(slot)) {
            exchange_stage();
            tile.multiply(Stage::in_slot(p, segment, slot), min(segment.stage_rounds, p.rounds - round), first_pixel,
                          segment.window_round_bytes());
        }
        tile.finish(fixed.steps[warp]);
        end_batch();
        const OutputPixel own = lane < Tile::pixels ? outputs[lane] : OutputPixel{-1};
        tile.store(__ballot_sync(all_lanes, decide(p, share, own, fixed.steps + warp - part, part == 0)));
    }
}

template <class T, int Filters>
__global__ void __launch_bounds__(threads, 1) gather_conv(const __grid_constant__ Params p) {
    __shared__ StaticMemory fixed;
    fetch_parameters(p);
    if (!p.weights_are_constant) {
        await_earlier_kernels();
    }
    fetch_constants(p);
    WeightCopies weights(fixed.barriers);
    const BlockShare share(p.shares, p.changes, fixed.share);
    const int warp = __shfl_sync(all_lanes, threadIdx.x / 32, 0);
#pragma unroll 1
    for (int pass = 0; pass < p.shares.passes; ++pass) {
        const auto [begin, end] = share.list(pass);
#pragma unroll 1
        for (std::int32_t first = begin; first < end; first += p.segment_pixels) {
            const int count = min(p.segment_pixels, end - first);
            const Segment segment = Segment::of(p, count);
            if (first > begin) {
                __syncthreads();
            }
            describe_segment(p, share, pass, first, count, segment.pixels);
            cp_async_wait_group<0>();
            __syncthreads();
            if (warp >= consumer_warps) {
                Producer(p, segment, weights).run();
            } else if (2 * count <= p.batch_pixels) {
                consume<WarpTile<T, warp_pixels / 16, Filters>>(p, share, fixed, segment, count, warp);
            } else {
                consume<WarpTile<T, warp_pixels / 8, Filters>>(p, share, fixed, segment, count, warp);
            }
            if (first + count < end || pass + 1 < p.shares.passes) {
                WeightCopies::end_segment();
            }
        }
        if (warp >= consumer_warps) {
            share.settle_words(pass, warp - consumer_warps, producer_threads / 32);
        }
    }
    cp_async_wait_group<0>();
}

template <class T> KernelFunction<Params> kernel_for(int filters) {
    return filters == 16 ? gather_conv<T, 16> : gather_conv<T, 32>;
}

} // namespace convoy::cuda::gather

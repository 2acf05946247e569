#pragma once

// A convolution in one launch, whose cost follows the number of dirty pixels. Each block lists its own share of those,
// gathers their windows into shared memory, multiplies with mma, and compares and publishes from its registers.

#include "cuda/ops/conv/gather/depthwise_stage.cuh"
#include "cuda/ops/conv/gather/warp_tile.cuh"
#include "cuda/sparse/pixel_shares.cuh"

namespace convoy::cuda::gather {

struct StaticMemory {
    BlockShare::Memory share;
    BlockShare::Range range;
    std::uint32_t steps[consumer_warps][32]; ///< For each of a warp's pixels.
    WeightCopies::Barriers barriers;
};
static_assert(sizeof(StaticMemory) + 128 <= most_static_bytes);

/// Starts to copy the tables, and the blocks bring the weights into the L2 cache between them.
__device__ __forceinline__ void fetch_constants(const Params& p) {
    constexpr int step = 64;
    const int weight_bytes = p.weight_bytes();
    start_block_copy(block_memory<char>(p.biases_at), p.weights + weight_bytes, p.bias_bytes);
    start_block_copy(block_memory<char>(p.depth_at), p.depth, p.depth_bytes);
    cp_async_commit_group();
#pragma unroll 1
    for (int offset = (threadIdx.x * gridDim.x + blockIdx.x) * step; offset < weight_bytes;
         offset += threads * gridDim.x * step) {
        prefetch_l2(p.weights + offset);
    }
}

/// A thread takes a pixel. Those from `count` up to `padded` read nothing and store nothing.
__device__ __forceinline__ void describe_segment(const Params& p, const BlockShare& share, std::int32_t first,
                                                 int count, int padded) {
    auto* const signposts = block_memory<BlockShare::Signpost>(p.signposts_at);
    share.begin_segment(first, count, signposts);
#pragma unroll 1
    for (int index = threadIdx.x; index < padded; index += PixelShares::threads) {
        const bool exists = index < count;
        const Pixel pixel = share.at(first, index, count, signposts);
        const float threshold = exists && share.is_sparse() ? p.changes.thresholds[pixel.image] : -1;
        const Pixel corner{pixel.image, pixel.row * p.down.stride - p.down.padding,
                           pixel.column * p.across.stride - p.across.padding};
        const std::uint32_t rows = taps_inside(p.down, corner.row) & p.first_column_taps;
        const std::uint32_t taps = exists ? rows * taps_inside(p.across, corner.column) : 0;
        WindowPlace* const places = block_memory<WindowPlace>(p.places_at) + index;
        places[0] = {window_in(p.sources[0], corner), taps};
#pragma unroll 1
        for (int source = 1; source < p.source_count; ++source) {
            places[source * p.segment_pixels] = {window_in(p.sources[source], corner), taps};
        }
        block_memory<OutputPixel>(p.outputs_at)[index] = {exists ? p.shares.pixels.number(pixel) : -1, threshold};
    }
}

/// How far a lane's pixel moved. `steps` are those of the team's first warp.
__device__ __forceinline__ std::uint32_t team_steps(const Params& p, const std::uint32_t (*steps)[32]) {
    constexpr int at_once = 4;
    std::uint32_t sum = 0;
#pragma unroll 1
    for (int first = 0; first < p.team_warps.value(); first += at_once) {
#pragma unroll
        for (int part = first; part < first + at_once; ++part) {
            sum += part < p.team_warps.value() ? steps[part][threadIdx.x % 32] : 0;
        }
    }
    return sum;
}

/// The multiplying warps' work on a segment of `count` pixels.
template <class T, class Tile, bool Separable>
__device__ __forceinline__ void consume(const Params& p, const BlockShare& share, StaticMemory& fixed,
                                        const Segment& segment, int count, int warp) {
    const int lane = threadIdx.x % 32;
    std::int32_t team = warp;
    const int part = p.team_warps.split(team), first_pixel = team * Tile::pixels;
    int slot = 0;
    const auto next = [&] { slot = Separable ? 1 - slot : next_slot(slot); };
#pragma unroll 1
    for (int first = 0; first < count; first += segment.batch_pixels) {
        if constexpr (Separable) {
            fill_depthwise_stage<T>(p, segment, slot, first, count, warp);
        }
        const auto end_batch = [&] {
            p.team_warps.value() > 1 && share.is_sparse() ? bar_sync<PixelShares::threads>(BlockShare::barrier)
                                                          : __syncwarp();
        };
        if (first_pixel >= min(segment.batch_pixels, count - first)) {
#pragma unroll 1
            for (int round = 0; round < p.rounds; round += segment.stage_rounds, next()) {
                exchange_stage();
            }
            end_batch();
            continue;
        }
        const OutputPixel* outputs = block_memory<const OutputPixel>(p.outputs_at) + first + first_pixel;
        Tile tile(p, part, outputs);
#pragma unroll 1
        for (int round = 0; round < p.rounds; round += segment.stage_rounds, next()) {
            exchange_stage();
            tile.multiply(weights_of_stage(p, slot, round), windows_of_stage(p, slot) + first_pixel * round_bytes,
                          min(segment.stage_rounds, p.rounds - round), segment.window_round_bytes());
        }
        tile.finish(fixed.steps[warp]);
        const OutputPixel own = lane < Tile::pixels ? outputs[lane] : OutputPixel{-1};
        const std::uint32_t limit = ChangeMeter(own.threshold).limit(p.shares.size.channels);
        end_batch();
        const bool is_stored =
            own.number >= 0 && (!share.is_sparse() || team_steps(p, fixed.steps + warp - part) > limit);
        tile.store(__ballot_sync(all_lanes, is_stored));
        if (part == 0 && own.number >= 0 && share.is_sparse()) {
            share.mark(own.number, is_stored);
        }
    }
}

/// Once all threads have come here, the tables describe the next segment.
__device__ __forceinline__ void hand_over_segment() {
    cp_async_wait_group<0>();
    exchange_stage();
}

/// In a separable convolution, the copying warps bring only the weights, and all warps fill the stages.
template <class T>
__device__ __forceinline__ void help_to_fill(const Params& p, WeightCopies& weights, int count, int warp) {
    const Segment segment = Segment::of(p, count);
    weights.start(0, 0);
    cp_async_commit_group();
#pragma unroll 1
    for (int first = 0, slot = 0; first < count; first += segment.batch_pixels, slot = 1 - slot) {
        fill_depthwise_stage<T>(p, segment, slot, first, count, warp);
        cp_async_wait_group<0>();
        weights.wait(0);
        exchange_stage();
    }
}

template <class T, bool Separable>
__device__ __forceinline__ void run_producer(const Params& p, const BlockShare& share, StaticMemory& fixed, int warp) {
    WeightCopies weights(p, fixed.barriers);
    if (blockIdx.x < p.likely_blocks) {
        weights.start_ahead();
    }
    const Producer producer(p, weights);
    await_earlier_kernels();
    hand_over_segment();
#pragma unroll 1
    for (int left = fixed.range.end - fixed.range.begin; left > 0;) {
        if constexpr (Separable) {
            help_to_fill<T>(p, weights, min(left, p.segment_pixels), warp);
        } else {
            producer.run(Segment::of(p, min(left, p.segment_pixels)));
        }
        if ((left -= p.segment_pixels) > 0) {
            hand_over_segment();
        }
    }
    share.settle_words(warp - consumer_warps, producer_threads / 32);
    weights.finish();
}

template <class T, int Filters, bool Separable>
__device__ __forceinline__ void run_consumer(const Params& p, const BlockShare& share, StaticMemory& fixed, int warp) {
    const BlockShare::OwnWords words = share.own_words();
#pragma unroll 1
    for (int index = threadIdx.x; index < p.segment_pixels; index += PixelShares::threads) {
        block_memory<BlockShare::Signpost>(p.signposts_at)[index] = 0;
    }
    await_earlier_kernels();
    auto [first, end] = share.list(words);
    if (threadIdx.x == 0) {
        fixed.range = {first, end};
    }
    if (first >= end) {
        hand_over_segment();
    }
#pragma unroll 1
    for (; first < end; first += p.segment_pixels) {
        const int count = min(p.segment_pixels, end - first);
        const Segment segment = Segment::of(p, count);
        describe_segment(p, share, first, count, segment.pixels);
        hand_over_segment();
        if (2 * count <= p.batch_pixels) {
            consume<T, WarpTile<T, warp_pixels / 16, Filters>, Separable>(p, share, fixed, segment, count, warp);
        } else {
            consume<T, WarpTile<T, warp_pixels / 8, Filters>, Separable>(p, share, fixed, segment, count, warp);
        }
    }
}

template <class T, int Filters, bool Separable = false>
__global__ void __launch_bounds__(threads, 1) gather_conv(const __grid_constant__ Params p) {
    __shared__ StaticMemory fixed;
    fetch_parameters(p);
    if (!p.weights_are_constant) {
        await_earlier_kernels();
    }
    fetch_constants(p);
    const BlockShare share(p.shares, p.changes, fixed.share);
    const int warp = __shfl_sync(all_lanes, threadIdx.x / 32, 0);
    warp >= consumer_warps ? run_producer<T, Separable>(p, share, fixed, warp)
                           : run_consumer<T, Filters, Separable>(p, share, fixed, warp);
}

template <class T> KernelFunction<Params> kernel_for(int filters) {
    return filters == 16 ? gather_conv<T, 16> : gather_conv<T, 32>;
}

} // namespace convoy::cuda::gather

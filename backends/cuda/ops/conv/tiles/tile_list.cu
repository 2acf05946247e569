#include "cuda/ops/conv/tiles/tile_target.hpp"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {
namespace {

constexpr int round_stacks = TileListParams::round_stacks, stack_tiles = TileListParams::stack_tiles;

/// Four hold a thread to 32 registers, so that a block fits beside one of the convolution's.
#if __CUDA_ARCH__ == 900
constexpr int resident_blocks = 4;
#else
constexpr int resident_blocks = 1;
#endif

/// The grown words of a round's stacks.
struct Stacks {
    std::uint32_t words[tile_side][round_stacks];
    float thresholds[round_stacks];
};

/// A thread takes a word of the output's mask, and a warp's words are adjacent.
__device__ __forceinline__ void grow(const TileListParams& p, std::int32_t first_stack, Stacks& stacks) {
    const ImageSize& size = p.target.size;
    const int index = threadIdx.x % round_stacks, row = threadIdx.x / round_stacks;
    const Pixel stack = p.stacks.pixel(min(first_stack + index, p.stack_count - 1));
    const Pixel origin{stack.image, stack.row * tile_side + row, stack.column * 32};
    const std::int32_t columns = min(size.width - origin.column, 32);
    const bool exists = first_stack + index < p.stack_count && origin.row < size.height;
    await_earlier_kernels();
    const float threshold = p.changes.thresholds[origin.image];
    std::uint32_t bits = 0;
    if (exists) {
        bits = reached_bits(p.changes, origin, columns);
        bits |= threshold < 0 ? low_bits(columns) : 0;
        p.target.mask[(origin.image * size.height + origin.row) * size.mask_words() + stack.column] = 0;
    }
    stacks.words[row][index] = bits;
    if (row == 0) {
        stacks.thresholds[index] = threshold;
    }
}

/// A thread takes a tile.
__device__ __forceinline__ void append(const TileListParams& p, std::int32_t first_stack, const Stacks& stacks,
                                       std::int32_t& length) {
    const int lane = threadIdx.x % 32, index = threadIdx.x / stack_tiles;
    std::uint64_t pixels = 0;
#pragma unroll
    for (int row = 0; row < tile_side; ++row) {
        pixels |= std::uint64_t{reinterpret_cast<const std::uint8_t*>(stacks.words[row])[threadIdx.x]} << row * 8;
    }
    const std::uint32_t listing = __ballot_sync(all_lanes, pixels != 0);
    if (listing == 0) {
        return;
    }
    const std::int32_t first = __shfl_sync(all_lanes, lane == 0 ? atomicAdd(&length, __popc(listing)) : 0, 0);
    Pixel tile = p.stacks.pixel(min(first_stack + index, p.stack_count - 1));
    tile.column = tile.column * stack_tiles + lane % stack_tiles;
    if (pixels != 0) {
        const TileList& list = p.target.list;
        list.tiles[std::int64_t{blockIdx.x} * list.segment_capacity + first + __popc(listing & low_bits(lane))] = {
            pixels, p.target.numbering.number(tile), stacks.thresholds[index]};
    }
    count_recomputed(p.changes.recomputed, tile.image, static_cast<std::uint32_t>(pixels));
    count_recomputed(p.changes.recomputed, tile.image, static_cast<std::uint32_t>(pixels >> 32));
}

__global__ void __launch_bounds__(TileListParams::threads, resident_blocks)
    list_tiles(const __grid_constant__ TileListParams p) {
    __shared__ Stacks stacks;
    __shared__ std::int32_t length;
    fetch_parameters(p);
    let_next_kernel_start();
    const std::int32_t segment_stacks = p.target.list.segment_capacity / stack_tiles;
    if (threadIdx.x == 0) {
        length = 0;
    }
#pragma unroll 1
    for (std::int32_t done = 0; done < segment_stacks; done += round_stacks) {
        const std::int32_t first_stack = blockIdx.x * segment_stacks + done;
        grow(p, first_stack, stacks);
        __syncthreads();
        if (threadIdx.x < round_stacks * stack_tiles) {
            append(p, first_stack, stacks, length);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        p.target.list.lengths[blockIdx.x] = length;
    }
}

} // namespace

void prepare_tile_list() {
    // A multiprocessor has to drain before it divides its memory anew between the cache and the blocks.
    check(cudaFuncSetAttribute(list_tiles, cudaFuncAttributePreferredSharedMemoryCarveout,
                               cudaSharedmemCarveoutMaxShared),
          "give a kernel its shared memory");
}

void launch_tile_list(const Launch& launch, const TileListParams& params) {
    start(launch, list_tiles, {params.target.list.segments, TileListParams::threads}, params);
}

} // namespace convoy::cuda

#include "cuda/sparse/work_list.hpp"

#include "cuda/sparse/block_scan.cuh"
#include "cuda/sparse/word_reach.cuh"

namespace convoy::cuda {
namespace {

struct GrownWord {
    Pixel origin;
    std::uint32_t bits;
    float threshold;
};

/// The first step of every list. Waits for earlier kernels, finds the dirty pixels of one word of a stack, and clears
/// that word of the output's mask. A word past the mask's end has no bits.
template <int Side> __device__ __forceinline__ GrownWord grow_word(const MaskStacks& p, std::int32_t number, int row) {
    const Pixel stack = p.numbering.pixel(min(number, p.count - 1));
    const Pixel origin{stack.image, stack.row * Side + row, stack.column * 32};
    const std::int32_t columns = min(p.size.width - origin.column, 32);
    const bool exists = number < p.count && origin.row < p.size.height;
    const std::int32_t index = (origin.image * p.size.height + origin.row) * p.numbering.width.value() + stack.column;
    const WordReach reach(p.changes, {index, origin, exists ? columns : 0});
    await_earlier_kernels();
    const WordReach::Loaded loaded = reach.load(p.changes);
    if (exists) {
        p.changes.output[index] = 0;
    }
    return {origin, reach.dirty_bits(p.changes, loaded), loaded.threshold};
}

/// The warp takes its words in turn, a lane for each bit, so that the list is written in whole lines.
__device__ void write_pixels(const PixelListParams& p, std::int32_t word, std::uint32_t bits, int position) {
    const MaskStacks& words = p.words;
    const Pixel origin = words.origin(word);
    const std::int32_t number = (origin.image * words.size.height + origin.row) * words.size.width + origin.column;
    const int lane = threadIdx.x % 32;
    for (std::uint32_t pending = __ballot_sync(all_lanes, bits != 0); pending != 0; pending &= pending - 1) {
        const int owner = __ffs(pending) - 1;
        const std::uint32_t owner_bits = __shfl_sync(all_lanes, bits, owner);
        const int slot = __shfl_sync(all_lanes, position, owner) + __popc(owner_bits & low_bits(lane));
        const std::int32_t first = __shfl_sync(all_lanes, number, owner);
        if ((owner_bits >> lane) & 1U) {
            p.list[slot] = first + lane;
        }
    }
}

/// A thread takes a word. A lone block also writes the list.
__global__ void __launch_bounds__(PixelListParams::threads) grow_masks(const __grid_constant__ PixelListParams p) {
    __shared__ int warp_totals[32];
    const std::int32_t word = blockIdx.x * PixelListParams::threads + threadIdx.x;
    const GrownWord grown = grow_word<1>(p.words, word, 0);
    if (word < p.words.count) {
        p.dirty[word] = grown.bits;
    }
    if (p.list == nullptr) {
        return;
    }
    count_recomputed(p.words.changes.recomputed, grown.origin.image, grown.bits);
    const Scan scan = block_scan(__popc(grown.bits), warp_totals);
    if (threadIdx.x == 0) {
        *(gridDim.x == 1 ? p.list_length : p.block_counts + blockIdx.x) = scan.total;
    }
    if (gridDim.x == 1) {
        write_pixels(p, word, grown.bits, scan.before);
    }
}

/// For masks that span several blocks, once each block's count is known.
__global__ void __launch_bounds__(PixelListParams::threads) list_pixels(const __grid_constant__ PixelListParams p) {
    __shared__ int warp_totals[2][32];
    const std::int32_t word = blockIdx.x * PixelListParams::threads + threadIdx.x;
    await_earlier_kernels();
    const std::uint32_t bits = word < p.words.count ? p.dirty[word] : 0;
    int earlier = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += PixelListParams::threads) {
        earlier += p.block_counts[block];
    }
    const int start = block_scan(earlier, warp_totals[0]).total;
    const Scan scan = block_scan(__popc(bits), warp_totals[1]);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
        *p.list_length = start + scan.total;
    }
    write_pixels(p, word, bits, start + scan.before);
}

/// The blocks that list tiles of 8 start early, beside those of the convolution before them.
template <int Side> constexpr bool overlaps_convolution = Side == 8;

/// Four of those hold a thread to 32 registers, which the convolution leaves free.
#if __CUDA_ARCH__ == 900
constexpr int resident_blocks = 4;
#else
constexpr int resident_blocks = 1;
#endif

/// A block's sublist, in the making.
template <int Side> struct Sublist {
    using List = TileList<Side>;

    std::uint32_t words[Side][List::round_stacks]; ///< Of this round.
    float thresholds[List::round_stacks];
    std::int32_t length;
    /// The images' counters share a cache line, so the block adds its first image's pixels to it only once.
    std::int32_t first_image, first_image_pixels;

    /// A thread takes a byte of each word of a stack, which is one tile of 8 or two of 4.
    __device__ __forceinline__ void append(const TileListParams<Side>& p, std::int32_t first_stack) {
        using Bits = typename DirtyTile<Side>::Bits;
        constexpr int own_tiles = 8 / Side;
        const int lane = threadIdx.x % 32, stack = threadIdx.x / 4;
        Bits pixels[own_tiles] = {};
        int before = 0, total = 0, dirty = 0;
#pragma unroll
        for (int i = 0; i < own_tiles; ++i) {
#pragma unroll
            for (int row = 0; row < Side; ++row) {
                const std::uint32_t byte = reinterpret_cast<const std::uint8_t*>(words[row])[threadIdx.x];
                pixels[i] |= Bits{byte >> i * Side & (1U << Side) - 1} << row * Side;
            }
            const std::uint32_t lanes = __ballot_sync(all_lanes, pixels[i] != 0);
            before += __popc(lanes & low_bits(lane));
            total += __popc(lanes);
            dirty += __popcll(pixels[i]);
        }
        if (total == 0) {
            return;
        }
        const std::int32_t first = __shfl_sync(all_lanes, lane == 0 ? atomicAdd(&length, total) : 0, 0);
        DirtyTile<Side>* entry = p.list.tiles + std::int64_t{blockIdx.x} * p.list.sublist_capacity + first + before;
        Pixel tile = p.stacks.numbering.pixel(min(first_stack + stack, p.stacks.count - 1));
        tile.column = tile.column * List::stack_tiles + lane % 4 * own_tiles;
#pragma unroll
        for (int i = 0; i < own_tiles; ++i) {
            if (pixels[i] != 0) {
                *entry++ = {pixels[i], p.list.numbering.number(tile) + i, thresholds[stack]};
            }
        }
        if (__all_sync(all_lanes, tile.image == first_image)) {
            atomicAdd(&first_image_pixels, dirty);
        } else {
            add_recomputed_by_warp(p.stacks.changes.recomputed, tile.image, dirty);
        }
    }
};

/// In each round a thread grows a word, and a warp's words are adjacent.
template <int Side>
__global__ void __launch_bounds__(TileList<Side>::threads, resident_blocks)
    list_tiles(const __grid_constant__ TileListParams<Side> p) {
    using List = TileList<Side>;
    __shared__ Sublist<Side> sublist;
    fetch_parameters(p);
    if constexpr (overlaps_convolution<Side>) {
        let_next_kernel_start();
    }
    const std::int32_t block_stacks = p.list.sublist_capacity / List::stack_tiles;
    const int stack = threadIdx.x % List::round_stacks, row = threadIdx.x / List::round_stacks;
    if (threadIdx.x == 0) {
        sublist.length = sublist.first_image_pixels = 0;
        sublist.first_image = p.stacks.numbering.pixel(blockIdx.x * block_stacks).image;
    }
#pragma unroll 1
    for (std::int32_t done = 0; done < block_stacks; done += List::round_stacks) {
        const std::int32_t first_stack = blockIdx.x * block_stacks + done;
        const GrownWord grown = grow_word<Side>(p.stacks, first_stack + stack, row);
        sublist.words[row][stack] = grown.bits;
        if (row == 0) {
            sublist.thresholds[stack] = grown.threshold;
        }
        __syncthreads();
        if (threadIdx.x < List::round_stacks * 4) {
            sublist.append(p, first_stack);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        p.list.lengths[blockIdx.x] = sublist.length;
        add_recomputed(p.stacks.changes.recomputed, sublist.first_image, sublist.first_image_pixels);
    }
}

} // namespace

int code_architecture() {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, list_pixels), "load this build's kernels on the GPU");
    return attributes.ptxVersion;
}

template <int Side> void prepare_tile_list() {
    if constexpr (overlaps_convolution<Side>) {
        // A multiprocessor has to drain before it divides its memory anew between the cache and the blocks.
        check(cudaFuncSetAttribute(list_tiles<Side>, cudaFuncAttributePreferredSharedMemoryCarveout,
                                   cudaSharedmemCarveoutMaxShared),
              "give a kernel its shared memory");
    }
}

void launch_work_list(const Launch& launch, const PixelListParams& params) {
    const Grid grid{divide_up(params.words.count, PixelListParams::threads), PixelListParams::threads};
    start(launch, grow_masks, grid, params);
    if (params.list != nullptr && grid.blocks.x > 1) {
        start(launch, list_pixels, grid, params);
    }
}

template <int Side> void launch_work_list(const Launch& launch, const TileListParams<Side>& params) {
    start(launch, list_tiles<Side>, {params.list.sublists, TileList<Side>::threads}, params);
}

template void prepare_tile_list<4>();
template void prepare_tile_list<8>();
template void launch_work_list(const Launch&, const TileListParams<4>&);
template void launch_work_list(const Launch&, const TileListParams<8>&);

} // namespace convoy::cuda

#include "cuda/sparse/mask_kernels.hpp"

#include "cuda/arch/vectors.cuh"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {
namespace {

struct Scan {
    int before, total;
};

/// For a block of 1024 threads. Each call site needs a `warp_totals` of its own.
__device__ Scan block_scan(int value, int (&warp_totals)[32]) {
    const int through = warp_scan(value);
    if (threadIdx.x % 32 == 31) {
        warp_totals[threadIdx.x / 32] = through;
    }
    __syncthreads();
    const int own = warp_totals[threadIdx.x % 32];
    const int totals = warp_scan(own);
    return {__shfl_sync(all_lanes, totals - own, threadIdx.x / 32) + through - value,
            __shfl_sync(all_lanes, totals, 31)};
}

/// The warp takes its words in turn, a lane for each bit, so that the list is written in whole lines.
__device__ void write_list(const DirtyListParams& p, std::int32_t word, std::uint32_t bits, int position) {
    const Pixel origin = word_origin(min(word, p.words - 1), p.row_words, p.height);
    const std::int32_t number = (origin.image * p.height.value() + origin.row) * p.width + origin.column;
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

__global__ void __launch_bounds__(DirtyListParams::threads) grow_masks(const __grid_constant__ DirtyListParams p) {
    __shared__ int warp_totals[32];
    const std::int32_t word = blockIdx.x * DirtyListParams::threads + threadIdx.x;
    const Pixel origin = word_origin(min(word, p.words - 1), p.row_words, p.height);
    await_earlier_kernels();
    std::uint32_t bits = 0;
    if (word < p.words) {
        const bool refreshes = p.changes.thresholds[origin.image] < 0;
        const std::int32_t columns = min(p.width - origin.column, 32);
        bits = reached_bits(p.changes, origin, columns);
        bits = refreshes ? low_bits(columns) : bits;
        p.dirty[word] = bits;
        p.changes.output[word] = 0;
    }
    if (!p.is_last) {
        return;
    }
    count_recomputed(p.changes.recomputed, origin.image, bits);
    const Scan scan = block_scan(__popc(bits), warp_totals);
    if (threadIdx.x == 0) {
        *(gridDim.x == 1 ? p.list_length : p.block_counts + blockIdx.x) = scan.total;
    }
    if (gridDim.x == 1) {
        write_list(p, word, bits, scan.before);
    }
}

/// For masks that span several blocks, once each block's count is known.
__global__ void __launch_bounds__(DirtyListParams::threads) list_pixels(const __grid_constant__ DirtyListParams p) {
    __shared__ int warp_totals[2][32];
    const std::int32_t word = blockIdx.x * DirtyListParams::threads + threadIdx.x;
    await_earlier_kernels();
    const std::uint32_t bits = word < p.words ? p.dirty[word] : 0;
    int earlier = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += DirtyListParams::threads) {
        earlier += p.block_counts[block];
    }
    const int start = block_scan(earlier, warp_totals[0]).total;
    const Scan scan = block_scan(__popc(bits), warp_totals[1]);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
        *p.list_length = start + scan.total;
    }
    write_list(p, word, bits, start + scan.before);
}

} // namespace

int code_architecture() {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, list_pixels), "load this build's kernels on the GPU");
    return attributes.ptxVersion;
}

void launch_dirty_list(const Launch& launch, const DirtyListParams& params) {
    const Grid grid{divide_up(params.words, DirtyListParams::threads), DirtyListParams::threads};
    start(launch, grow_masks, grid, params);
    if (params.is_last && grid.blocks.x > 1) {
        start(launch, list_pixels, grid, params);
    }
}

} // namespace convoy::cuda

#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/separable/separable_params.hpp"

namespace convoy::cuda {
namespace {

/// A thread takes a word of the output's mask, and then two of its stack's patches.
__global__ void __launch_bounds__(PatchList::threads) list_patches(const __grid_constant__ PatchListParams p) {
    __shared__ std::int32_t length, first_image_pixels;
    fetch_parameters(p);
    const PatchList& list = p.list;
    const int member = threadIdx.x % patch_side;
    const std::int32_t first_image = p.stacks.pixel(blockIdx.x * list.segment_stacks).image;
    if (threadIdx.x == 0) {
        length = first_image_pixels = 0;
    }
    __syncthreads();
#pragma unroll 1
    for (std::int32_t done = 0; done < list.segment_stacks; done += PatchList::round_stacks) {
        const std::int32_t number = blockIdx.x * list.segment_stacks + done + threadIdx.x / patch_side;
        const Pixel stack = p.stacks.pixel(min(number, p.stack_count - 1));
        const Pixel origin{stack.image, stack.row * patch_side + member, stack.column * 32};
        const std::int32_t columns = min(list.size.width - origin.column, 32);
        await_earlier_kernels();
        const float threshold = p.changes.thresholds[origin.image];
        std::uint32_t bits = 0;
        if (number < p.stack_count && origin.row < list.size.height) {
            bits = reached_bits(p.changes, origin, columns);
            bits = threshold < 0 ? low_bits(columns) : bits;
            p.changes.output[(origin.image * list.size.height + origin.row) * list.size.mask_words() + stack.column] =
                0;
        }
        if (!__any_sync(all_lanes, bits != 0)) {
            continue;
        }
        std::uint32_t pixels[2] = {};
#pragma unroll
        for (int row = 0; row < patch_side; ++row) {
            const std::uint32_t own = __shfl_sync(all_lanes, bits, row, patch_side) >> member * 8;
            pixels[0] |= (own & 0xf) << row * 4;
            pixels[1] |= (own >> 4 & 0xf) << row * 4;
        }
        const int own_count = (pixels[0] != 0 ? 1 : 0) + (pixels[1] != 0 ? 1 : 0), through = warp_scan(own_count);
        const int first = __shfl_sync(all_lanes, threadIdx.x % 32 == 31 ? atomicAdd(&length, through) : 0, 31);
        DirtyPatch* entry = list.patches + std::int64_t{blockIdx.x} * list.segment_stacks * PatchList::stack_patches +
                            first + through - own_count;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const Pixel patch{stack.image, stack.row, stack.column * PatchList::stack_patches + member * 2 + i};
            if (pixels[i] != 0) {
                *entry++ = {list.numbering.number(patch), pixels[i], threshold};
            }
        }
        // The counters share a cache line, so a block adds to it as seldom as it can.
        if (origin.image == first_image && bits != 0) {
            atomicAdd(&first_image_pixels, __popc(bits));
        }
        if (__any_sync(all_lanes, origin.image != first_image)) {
            count_recomputed(p.changes.recomputed, origin.image, origin.image != first_image ? bits : 0);
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        list.lengths[blockIdx.x] = length;
        if (first_image_pixels > 0 && p.changes.recomputed != nullptr) {
            atomicAdd(reinterpret_cast<unsigned long long*>(p.changes.recomputed + first_image), first_image_pixels);
        }
    }
}

} // namespace

void launch_patch_list(const Launch& launch, const PatchListParams& params) {
    start(launch, list_patches, {static_cast<unsigned>(params.list.segments), PatchList::threads}, params);
}

} // namespace convoy::cuda

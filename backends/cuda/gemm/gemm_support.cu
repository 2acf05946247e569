// The kernels that run before and after the GEMM.

#include "cuda/arch/fragments.cuh"
#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {
namespace {

__device__ int dealt_filter(int row, int tile_filters) {
    const int first = row / 32 * 32;
    const int lane = row % 8 / 2;
    return first + (tile_filters - first < 32 ? lane % 2 * 8 + lane / 2 * 4 : lane * 8) + row % 32 / 8 * 2 + row % 2;
}

/// A block packs one step of one tile of filters, and a thread one vector at a time.
template <class T>
__global__ void __launch_bounds__(gemm_threads) pack_weights(const __grid_constant__ WeightPacking p) {
    const int step = blockIdx.x % p.steps;
    const int filter_block = blockIdx.x / p.steps;
    const int group = filter_block / p.filter_tiles;
    const int index = threadIdx.x % step_vectors;
    await_earlier_kernels();
    const WeightVector vector = p.vectors[(std::int64_t{group} * p.steps + step) * step_vectors + index];
    for (int row = threadIdx.x / step_vectors; row < p.tile_filters; row += gemm_threads / step_vectors) {
        const int group_filter = filter_block % p.filter_tiles * p.tile_filters +
                                 (p.deals_filters ? dealt_filter(row, p.tile_filters) : row);
        const int filter = group * p.group_filters + group_filter;
        const bool exists = group_filter < p.group_filters;
        const std::int64_t first = p.order.offset(filter, vector);
        T values[vector_values<T>];
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            // Padding is -0 against a +0 input, which leaves any sum as it is, -0 included.
            float value = exists && i < vector.count ? p.weight.at<float>(first + i * p.order.channel_stride) : -0.0F;
            value = p.rounds_to_tf32 ? __uint_as_float(rounded_to_tf32(__float_as_uint(value))) : value;
            values[i] = narrow<T>(value);
        }
        char* tile = p.weights + std::int64_t{blockIdx.x} * p.tile_filters * step_bytes;
        const auto bits = bit_cast<uint4>(values);
        *reinterpret_cast<uint4*>(tile + vector_offset(row, index)) =
            p.swaps_pairs ? uint4{bits.y, bits.x, bits.w, bits.z} : bits;
        if (step == 0 && index == 0) {
            p.biases[std::int64_t{filter_block} * p.tile_filters + row] =
                exists && p.bias.data != nullptr ? p.bias.at<float>({0, 0, 0}, filter) : 0;
        }
    }
}

} // namespace

void launch_weight_packing(const Launch& launch, const WeightPacking& packing) {
    const auto kernel = with_kernel_type(packing.dtype, [](auto type) { return pack_weights<decltype(type)>; });
    start(launch, kernel, {packing.groups * packing.filter_tiles * packing.steps, gemm_threads}, packing);
}

template void launch_pixels<float>(const Launch&, const SumsFormula&, const MaskedTarget&, bool);

} // namespace convoy::cuda

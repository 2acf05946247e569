#include "cuda/arch/fragments.cuh"
#include "cuda/ops/conv/tiles/tile_params.hpp"

namespace convoy::cuda {
namespace {

/// Of each 8 columns of a product, a lane holds two. Filters are dealt to columns so that these form runs.
__device__ int filter_in_column(int column, int run) {
    const int pair = column / 8, lane = column / 2 % 4;
    return pair / (run / 2) * 4 * run + lane * run + pair % (run / 2) * 2 + column % 2;
}

/// A lane reads the biases of two of its pairs at once.
__device__ int bias_position(int column) {
    return column / 16 * 16 + column / 2 % 4 * 4 + column / 8 % 2 * 2 + column % 2;
}

/// A block packs one vector of the depth, and a thread one column of it.
template <class T> __global__ void pack_tile_weights(const __grid_constant__ TileWeightPacking p) {
    const int filter = filter_in_column(threadIdx.x, run_filters(p.padded_filters, sizeof(T)));
    await_earlier_kernels();
    const FilterVector vector = p.vectors[blockIdx.x];
    T values[vector_values<T>];
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        const bool exists = filter < p.filters && i < vector.count;
        const float value = exists ? p.weight.at<float>({filter, vector.row, vector.column}, vector.channel + i) : 0;
        values[i] = narrow<T>(sizeof(T) == 4 ? __uint_as_float(rounded_to_tf32(__float_as_uint(value))) : value);
    }
    auto* weights = reinterpret_cast<uint4*>(p.packed);
    weights[blockIdx.x * p.padded_filters + threadIdx.x] = bit_cast<uint4>(values);
    if (blockIdx.x == 0) {
        reinterpret_cast<float*>(weights + p.vector_count * p.padded_filters)[bias_position(threadIdx.x)] =
            filter < p.filters && p.bias.data != nullptr ? p.bias.at<float>({0, 0, 0}, filter) : 0;
    }
}

} // namespace

void launch_tile_weight_packing(const Launch& launch, const TileWeightPacking& packing) {
    const auto kernel = with_kernel_type(packing.dtype, [](auto type) { return pack_tile_weights<decltype(type)>; });
    start(launch, kernel, {packing.vector_count, packing.padded_filters}, packing);
}

} // namespace convoy::cuda

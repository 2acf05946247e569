#pragma once

// A block multiplies the samples of 128 pixels by a tile of filters. There is no column buffer.

#include "cuda/gemm/gemm_kernel.cuh"
#include "cuda/ops/deform/forward.hpp"
#include "cuda/ops/deform/sample_loop.cuh"
#include "cuda/ops/deform/warp_product.cuh"

namespace convoy::cuda {

/// Writes those of a warp's sums that belong to one part of `Width` filters. `first` is the warp's first filter.
template <int Width, int Columns>
__device__ __forceinline__ void store_part(const SumFragments<Columns>& sums, int first, int part, float* rows) {
    constexpr int piece = Columns < Width ? Columns : Width;
#pragma unroll
    for (int column = 0; column < Columns; column += piece) {
        if ((first + column) / Width == part) {
            SumFragments<piece> own;
#pragma unroll
            for (int i = 0; i < piece / 2; ++i) {
                own.values[i] = sums.values[column / 2 + i];
            }
            own.template store<sums_pitch(Width)>(rows + (first + column) % Width);
        }
    }
}

/// The policy of `sample_and_multiply`: a turn is a step of the depth.
template <class T, MmaKind Kind, class Product, int Filters> struct ForwardTurns : LoopBudget<Kind, Product> {
    static constexpr int other_bytes = right_bytes(Kind, Filters);

    /// In shared memory, since the sums leave few registers.
    struct alignas(16) Work {
        const char* weights;
        std::int32_t weight_group, first_step;
    };

    __device__ __forceinline__ static Work& work() {
        __shared__ Work one;
        return one;
    }
    __device__ __forceinline__ static TileRow* rows() {
        __shared__ TileRow all[tile_pixels];
        return all;
    }

    __device__ __forceinline__ ForwardTurns(const Slabs& slabs, const float* biases) : slabs_(slabs) {
        product.sums[0].start(biases != nullptr ? biases + first_column_of<Product>() : nullptr);
        product.sums[Product::blocks - 1] = product.sums[0];
    }

    __device__ __forceinline__ SampleTurn turn(int index) const {
        return {rows()[threadIdx.x / 32 * warp_pixels + threadIdx.x % warp_pixels].pixel, work().weight_group,
                work().first_step + index};
    }

    __device__ __forceinline__ void copy(int index, std::uint32_t target) const {
        const char* source = advanced(work().weights + threadIdx.x * vector_bytes, index, other_bytes);
#pragma unroll
        for (int offset = 0; offset < other_bytes; offset += gemm_threads * vector_bytes) {
            cp_async_cg(target + threadIdx.x * vector_bytes + offset, source + offset);
        }
    }

    __device__ __forceinline__ void multiply(int index, std::uint32_t samples, std::uint32_t weights) {
        const int vectors = min(slabs_.depth_vectors() - (work().first_step + index) * step_vectors, step_vectors);
        product.add(DepthInRows{samples + first_row_of<Product>() * step_bytes,
                                weights + first_column_of<Product>() * step_bytes},
                    (vectors + 1) >> 1);
    }

    template <class Sampler>
    __device__ __forceinline__ void finish(int index, const Sampler& sampler, std::uint32_t samples,
                                           std::uint32_t /*weights*/) const {
        for (int tile = 0; tile < Product::left_tiles && slabs_.are_padded() && sampler.has_huge_masks(); ++tile) {
            sampler.clear_padding(turn(index), samples + tile * sample_tile_bytes);
        }
    }

    template <int Width> __device__ __forceinline__ void store(int part, float* sums) const {
#pragma unroll
        for (int block = 0; block < Product::blocks; ++block) {
            store_part<Width>(product.sums[block], first_column_of<Product>(), part,
                              sums + (first_row_of<Product>() + block * 16) * sums_pitch(Width));
        }
    }

    Product product;

private:
    const Slabs& slabs_;
};

template <class T, class Sample, MmaKind Kind, class Product, int Filters>
__global__ void __launch_bounds__(gemm_threads, LoopBudget<Kind, Product>::resident_blocks)
    deform_forward(const __grid_constant__ ForwardParams params) {
    using Turns = ForwardTurns<T, Kind, Product, Filters>;
    constexpr int width = Filters < output_filters ? Filters : output_filters;
    extern __shared__ __align__(1024) char stages[];
    __shared__ PixelAddresses addresses[tile_pixels];
    __shared__ std::int32_t first_channel, channel_count;
    const GemmParams& p = params.gemm;
    const PixelTarget& target = p.tiles.target;
    await_earlier_kernels();

    // A dense run has a block for each tile. In a sparse one, a grid that fills the GPU walks the list.
    for (std::int32_t block = blockIdx.x;; block += gridDim.x) {
        std::int32_t tile = block;
        const int filter_tile = p.filter_tiles.split(tile);
        const int group = p.groups.split(tile);
        const int split = p.splits.split(tile);
        const std::int32_t count = target.count();
        if (tile >= divide_up(count, tile_pixels)) {
            return;
        }
        const std::int64_t filter_block = group * p.filter_tiles.value() + filter_tile;
        const int first_step = split * p.split_steps, row = threadIdx.x % tile_pixels;
        const std::int32_t position = tile * tile_pixels + row;
        const Pixel pixel = target.is_sparse() && position < count ? target.pixel(position)
                                                                   : params.bands.pixel_before(count, position);
        if (threadIdx.x < tile_pixels) {
            Turns::rows()[row] = {pixel, 0};
        } else {
            addresses[row] = p.sums != nullptr ? plain_sums_of(p, split, pixel) : PixelAddresses::of<T>(p, pixel);
        }
        if (threadIdx.x == 0) {
            Turns::work() = {p.weights + (filter_block * p.steps + first_step) * Turns::other_bytes, group, first_step};
            first_channel = group * p.group_filters + filter_tile * Filters;
            channel_count = min(Filters, p.group_filters - filter_tile * Filters);
        }
        Turns turns(params.source.slabs, split == 0 ? p.biases + filter_block * Filters : nullptr);
        __syncthreads();

        sample_and_multiply<T, Sample>(turns, params.source, shared_address(stages), params.sample_stages,
                                       min(p.split_steps, p.steps - first_step));

        auto* sums = reinterpret_cast<float*>(stages);
        const std::int32_t first = first_channel, channels = channel_count;
#pragma unroll 1
        for (int part = 0; part * width < channels; ++part) {
            turns.template store<width>(part, sums);
            if (threadIdx.x < tile_pixels) {
                Turns::rows()[threadIdx.x].steps = 0;
            }
            __syncthreads();
            const TileOutput<T, width> output{p,    Turns::rows(),        addresses,
                                              sums, first + part * width, min(width, channels - part * width)};
            p.sums != nullptr ? output.store_plain() : output.finish();
            __syncthreads();
        }
        if (!target.is_sparse()) {
            return;
        }
    }
}

template <class T, class Sample, MmaKind Kind, template <class, MmaKind, int> class Product, int... Filters>
std::vector<ForwardKernel> forward_kernels() {
    return {{reinterpret_cast<const void*>(deform_forward<T, Sample, Kind, Product<T, Kind, Filters>, Filters>),
             Filters, Product<T, Kind, Filters>::left_tiles, Product<T, Kind, Filters>::is_asynchronous}...};
}

} // namespace convoy::cuda

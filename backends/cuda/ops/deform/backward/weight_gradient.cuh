#pragma once

// A weight's gradient is the samples, transposed, times the output's gradient. So it samples again, in the forward's
// loop, with a turn for each few pixels.

#include "cuda/ops/deform/backward/gradient_tile.cuh"
#include "cuda/ops/deform/sample_loop.cuh"

namespace convoy::cuda {

/// The policy of `sample_and_multiply`. Each warp samples one of the block's steps of the depth.
template <class T, MmaKind Kind, class Product, int Filters> class PixelTurns : public LoopBudget<Kind, Product> {
public:
    /// Widening 16-bit corners takes more registers than the forward does.
    static constexpr bool fetches_early = LoopBudget<Kind, Product>::fetches_early && sizeof(T) == 4;
    static constexpr int other_bytes = right_bytes(Kind, Filters);
    static constexpr int steps = WeightSumParams::tile_values * sizeof(T) / step_bytes,
                         turn_pixels = tile_pixels / steps;

    __device__ __forceinline__ PixelTurns(const WeightSumParams& p, std::uint32_t staging)
        : p_(p), staging_(staging), split_(blockIdx.x) {
        value_tile_ = p.value_tiles.split(split_);
        first_filter_ = p.filter_tiles.split(split_) * Filters;
        group_ = p.groups.split(split_);
        for (auto& sums : product.sums) {
            sums.start(nullptr);
        }
    }

    __device__ __forceinline__ int count() const {
        return divide_up(min(p_.split_pixels, p_.pixels - split_ * p_.split_pixels), +turn_pixels);
    }

    __device__ __forceinline__ SampleTurn turn(int index) const {
        const int own = threadIdx.x / 32 * warp_pixels % turn_pixels + threadIdx.x % warp_pixels;
        return {p_.bands.pixel_before(p_.pixels, split_ * p_.split_pixels + index * turn_pixels + own), group_,
                value_tile_ * steps + own_step()};
    }

    __device__ __forceinline__ void copy(int index, std::uint32_t target) const {
        if (copies()) {
            start_copying_gradients(p_.gradients, turn(index).pixel, group_,
                                    first_filter_ / (step_bytes / int{sizeof(T)}) + own_step(),
                                    splits ? staging_ : target);
        }
    }

    /// Splits the gradients that the warp has staged, and turns them so that each filter has a row.
    template <class Sampler>
    __device__ __forceinline__ void finish(int /*index*/, const Sampler& /*sampler*/, std::uint32_t /*samples*/,
                                           std::uint32_t target) const {
        if (!splits || !copies()) {
            return;
        }
        const int warp = threadIdx.x / 32, vector = threadIdx.x % 8, quarter = threadIdx.x / 8 % 4;
        Vector<std::uint32_t> staged[4];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4; ++i) { // In the order in which `DepthInColumns` reads the samples.
            const int row = quarter / 2 * 8 + i * 2 + quarter % 2;
            staged[i] = in_shared<Vector<std::uint32_t>>(staging_ + warp * warp_pixels * step_bytes +
                                                         vector_offset(row, vector));
        }
        target += own_step() * 32 * step_bytes + vector_offset(vector, warp % 2 * 4 + quarter);
#pragma unroll
        for (int value = 0; value < 4; ++value) {
            const auto of = [&](int i) { return SplitFloat::of<false>(staged[i].values[value]); };
            const std::uint32_t row = target + value * 8 * step_bytes;
            store_shared(row, {of(0).leading, of(1).leading, of(2).leading, of(3).leading});
            store_shared(row + Filters * step_bytes, {of(0).bracket, of(1).bracket, of(2).bracket, of(3).bracket});
        }
    }

    __device__ __forceinline__ void multiply(int /*index*/, std::uint32_t samples, std::uint32_t gradients) {
        if (Product::blocks == 1 || first_filter_ + first_column_of<Product>() < p_.group_filters) {
            const Columns tiles{samples, gradients, first_row_of<Product>() / 16, first_column_of<Product>() / 16};
            product.add(std::conditional_t<splits, LeftInColumns<turn_pixels>, Columns>{tiles}, Columns::slices);
        }
    }

    __device__ __forceinline__ void store() const {
        const int lane = threadIdx.x % 32;
        float* sums = p_.sums + split_ * p_.split_values() +
                      std::int64_t{group_} * p_.group_filters * p_.filter_values() +
                      value_tile_ * WeightSumParams::tile_values + first_row_of<Product>();
#pragma unroll
        for (int i = 0; i < Product::columns / 2; ++i) {
            const int column = first_column_of<Product>() + i / 4 * 8 + lane % 4 * 2 + i % 2;
            const int filter = first_filter_ + (splits ? column / 32 * 32 + column % 8 * 4 + column / 8 % 4
                                                       : Columns::column_of(column));
            if (filter < p_.group_filters) {
                float* row =
                    sums + std::int64_t{filter} * p_.filter_values() + Columns::column_of(i / 2 % 2 * 8 + lane / 4);
#pragma unroll
                for (int block = 0; block < Product::blocks; ++block) {
                    row[block * 16] = product.sums[block].values[i];
                }
            }
        }
    }

    Product product;

private:
    using Columns = DepthInColumns<T, turn_pixels>;
    static constexpr bool splits = Kind == MmaKind::split;

    __device__ __forceinline__ static int own_step() { return threadIdx.x / (gemm_threads / steps); }
    __device__ __forceinline__ static bool copies() { return own_step() * turn_pixels < Filters; }

    const WeightSumParams& p_;
    std::uint32_t staging_;
    std::int32_t split_, value_tile_, first_filter_, group_;
};

template <class T, MmaKind Kind, class Product, int Filters>
__global__ void __launch_bounds__(gemm_threads, LoopBudget<Kind, Product>::resident_blocks)
    weight_sums(const __grid_constant__ WeightSumParams p) {
    extern __shared__ __align__(1024) char shared[];
    PixelTurns<T, Kind, Product, Filters> turns(p, shared_address(shared));
    await_earlier_kernels();
    // Most of a gradient may be zero, so no sum is surely long enough to even out the roundings of a `HalfSample`.
    sample_and_multiply<T, WideSample<T>>(turns, p.source,
                                          shared_address(shared) + WeightSumParams::staging_bytes(Kind, Filters),
                                          p.sample_stages, turns.count());
    turns.store();
}

} // namespace convoy::cuda

// A block sums the weight's gradient for one step of channels, three taps and 128 filters, over its part of the
// patches. Each warpgroup blends one tap's samples from the box, a round of pixels at a time. wgmma reads those and the
// output's gradient transposed, since the sum runs over the pixels.

#include "cuda/arch/barriers.cuh"
#include "cuda/arch/wgmma_from_registers.cuh"
#include "cuda/ops/deform/backward/patch_gradients.hpp"
#include "cuda/ops/deform/deform_loader.cuh"
#include "cuda/ops/deform/sample_box.cuh"

namespace convoy::cuda {
namespace {

using Block = PatchWeightGradient;
using Params = WeightGradientParamsWith<DeformSources>;

constexpr int half_tile_bytes = tile_pixels * step_bytes;
constexpr int tile_rounds = tile_pixels / Block::round_pixels;
constexpr int round_bytes = Block::round_pixels * step_bytes;

/// Channels by filters.
template <class T> class TransposedSums {
public:
    __device__ __forceinline__ void start_adding(std::uint32_t samples, std::uint32_t gradients) {
        wgmma_fence();
#pragma unroll
        for (int bytes = 0; bytes < round_bytes; bytes += 16 * step_bytes) {
            wgmma_transposed<T>(sums_.values, descriptor(samples + bytes), descriptor(gradients + bytes));
        }
        wgmma_commit_group();
    }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin(sums_.values);
    }

    /// As [filter][channel].
    __device__ __forceinline__ void store(float* sums) const {
        sums += threadIdx.x % 4 * 2 * step_channels + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
        for (int i = 0; i < Block::filters / 2; ++i) {
            sums[(i / 4 * 8 + i % 2) * step_channels + i / 2 % 2 * 8] = sums_.values[i];
        }
    }

private:
    /// The leading offset leads from each 64 filters to the next.
    __device__ __forceinline__ static std::uint64_t descriptor(std::uint32_t address) {
        return weights_descriptor(address) | half_tile_bytes / vector_bytes << 16;
    }

    SumFragments<Block::filters> sums_ = {};
};

/// A tile of the output's gradient, as two halves of 64 filters.
template <class T>
__device__ __forceinline__ void start_loading_gradients(const WeightGradientParams& p, Pixel first, int first_filter,
                                                        std::uint32_t tile) {
    constexpr int row_vectors = 2 * step_vectors, width = PixelTiles::patch_width;
    constexpr int lines = Block::threads / row_vectors / width;
    const ImageSize& size = p.tiles.target.size;
    const int vector = threadIdx.x % row_vectors, column = threadIdx.x / row_vectors % width;
    const int offset = first_filter * sizeof(T) + vector * vector_bytes;
    const int bytes =
        first.column + column < size.width ? max(min(p.group_filters * int{sizeof(T)} - offset, vector_bytes), 0) : 0;
    const std::int32_t number = p.tiles.target.numbering.number(first) + column;
    tile += vector / step_vectors * half_tile_bytes + vector_offset(column, vector % step_vectors);
#pragma unroll 1
    for (int line = threadIdx.x / row_vectors / width; line < PixelTiles::patch_height; line += lines) {
        cp_async_cg(tile + line * width * step_bytes,
                    advanced(p.gradient.data + offset, number + line * size.width, p.gradient.pixel_bytes),
                    first.row + line < size.height ? bytes : 0);
    }
}

template <class T>
__global__ void __launch_bounds__(Block::threads, 1) patch_weight_gradient(const __grid_constant__ Params params) {
    extern __shared__ __align__(1024) char shared[];
    const WeightGradientParams& p = params.gemm;
    const DeformSources& sources = params.sources;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4, warpgroup = held(threadIdx.x / 128);
    const std::int32_t block = blockIdx.x * Block::taps + warpgroup;
    std::int32_t split = block;
    const int step = p.steps.split(split);
    const int first_filter = p.filter_tiles.split(split) * Block::filters;
    const std::uint32_t gradients = shared_address(shared);
    const std::uint32_t rounds = gradients + 2 * Block::gradient_bytes + warpgroup * 2 * round_bytes;
    const std::uint32_t boxes = gradients + Block::fixed_bytes, box_bytes = sources.box.bytes();
    const std::int32_t first_tile = split * p.split_tiles,
                       last_tile = min(first_tile + p.split_tiles, p.tiles.count(0));
    await_earlier_kernels();

    const DepthVector vector = p.vectors[step * step_vectors];
    const int tap = sources.tap_of(vector);
    const char* channels = sources.sampled.image.data + vector.source * sources.group_bytes + vector.channel_bytes;
    // A warp blends eight pixels of each round, and its lanes place all of those.
    const int own_row = lane / 8 * Block::round_pixels + warp * 8 + lane % 8;
    Pixel own, corner;
    RawDisplacement<T> raw;
    const auto start_tile = [&](std::int32_t tile) {
        const Pixel first = p.tiles.pixel(tile, 0, 0);
        own = p.tiles.pixel(tile, own_row, 0);
        corner = box_corner(sources, first);
        raw = GroupDisplacements<T>(sources.sampled, own.image >= 0 ? own : first, vector.source).read(tap);
        start_loading_box<Block::threads, 2>(sources, corner, channels, boxes + tile % 2 * box_bytes);
        start_loading_gradients<T>(p, first, first_filter, gradients + tile % 2 * Block::gradient_bytes);
        cp_async_commit_group();
    };

    SharedSample::prepare();
    TransposedSums<T> sums;
    start_tile(first_tile);
#pragma unroll 1
    for (std::int32_t tile = first_tile; tile < last_tile; ++tile) {
        const Displacement by = raw.decoded(sources.sampled.field);
        const Bilinear<float> at = place_if_used(sources.sampled, own, tap, by);
        const SharedSample sample(sources, corner, at);
        // Most of a gradient may be zero, so no sum is surely long enough to even out the roundings of a `HalfBlend`.
        const WideBlend<T> blend{CornerWeights::with_mask(at, by.mask)};
        const bool any_beyond = __any_sync(all_lanes, sample.is_beyond_box());
        cp_async_wait_group<0>();
        fence_proxy_async();
        sums.await();
        __syncthreads();
        uint4 values[2][1][bilinear_corners];
        WideBlend<T> blends[2];
        const auto fetch = [&](int round) {
#pragma unroll
            for (int pass = 0; pass < 2; ++pass) {
                const int owner = round * 8 + pass * 4 + lane / 8;
                sample.load(sources, channels, boxes + tile % 2 * box_bytes, owner, any_beyond,
                            {lane % 8 * vector_bytes}, values[pass]);
                blends[pass] = from_lane(blend, owner);
            }
        };
        if (tile + 1 < last_tile) {
            start_tile(tile + 1);
        }
        fetch(0);
#pragma unroll
        for (int round = 0; round < tile_rounds; ++round) {
            const std::uint32_t samples = rounds + round % 2 * round_bytes;
#pragma unroll
            for (int pass = 0; pass < 2; ++pass) {
                store_shared(samples + vector_offset(warp * 8 + pass * 4 + lane / 8, lane % 8),
                             blends[pass](values[pass][0]));
            }
            fence_proxy_async();
            if (round + 1 < tile_rounds) {
                fetch(round + 1);
            }
            sums.await(); // Past the barrier, the other round's samples may be overwritten.
            bar_sync<128>(warpgroup + 1);
            sums.start_adding(samples, gradients + tile % 2 * Block::gradient_bytes + round * round_bytes);
        }
    }
    sums.await();
    sums.store(p.sums + std::int64_t{block} * Block::filters * step_channels);
}

} // namespace

const void* patch_weight_gradient_kernel(DType dtype) {
    return with_16_bit_type(
        dtype, [](auto type) { return reinterpret_cast<const void*>(patch_weight_gradient<decltype(type)>); });
}

} // namespace convoy::cuda

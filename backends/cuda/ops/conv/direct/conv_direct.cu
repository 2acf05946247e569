// The convolution for layers with few filters, whose weights all fit in shared memory. Each warp takes 32 pixels on its
// own and loads them from global memory straight into mma's registers, so nothing waits on a barrier.

#include "cuda/arch/vectors.cuh"
#include "cuda/arch/warp_mma.cuh"
#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/gemm_kernel.cuh"

namespace convoy::cuda {
namespace {

constexpr int warp_pixels = 32;
constexpr int lane_rows = 4;     ///< Rows `lane / 4 + 8 * i` of the warp's pixels.
constexpr int round_vectors = 4; ///< Of each round of the depth, a lane loads vector `lane % 4`.
constexpr int filter_octets = direct_filters / 8;

/// A `DepthVector` with its source looked up.
struct alignas(16) BoundVector {
    const char* first; ///< For a window whose first tap is pixel 0.
    std::int32_t pixel_bytes, bytes;
    std::int32_t row_offset, column_offset;
};
static_assert(sizeof(BoundVector) * step_vectors == direct_table_bytes);

struct LaneWindows {
    std::int32_t row[lane_rows], column[lane_rows], origin[lane_rows];
};

struct Round {
    uint4 rows[lane_rows];
    std::int32_t bytes;
};

__device__ __forceinline__ Round load_round(const Window& window, const LaneWindows& windows,
                                            const BoundVector vector) {
    Round round{{}, vector.bytes};
    const auto for_each_row = [&](auto load) {
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
            const bool inside = is_inside(window.rows, windows.row[i] + vector.row_offset) &
                                is_inside(window.columns, windows.column[i] + vector.column_offset);
            round.rows[i] = load(inside, vector.first + std::int64_t{windows.origin[i]} * vector.pixel_bytes);
        }
    };
    if (is_aligned(vector.first)) {
        for_each_row([](bool inside, const char* source) { return load_vector_if(inside, source); });
    } else {
        for_each_row(
            [&](bool inside, const char* source) { return load_unaligned(source, inside ? vector.bytes : 0); });
    }
    return round;
}

/// mma sums over the depth in any order, so a lane's vector stands for its part of two instructions.
template <class T>
__device__ __forceinline__ void multiply_round(float (&sums)[2][filter_octets][4], Round round, const uint4* weights) {
    if (round.bytes % vector_bytes != 0) {
#pragma unroll
        for (uint4& vector : round.rows) {
            vector = first_bytes(vector, round.bytes);
        }
    }
    __syncwarp();
    uint4 b[filter_octets];
#pragma unroll
    for (int octet = 0; octet < filter_octets; ++octet) {
        b[octet] = weights[octet * 32];
    }
#pragma unroll
    for (int part = 0; part < 4; ++part) {
        const uint4 upper = round.rows[part % 2 * 2], lower = round.rows[part % 2 * 2 + 1];
        const bool front = part < 2;
        const std::uint32_t a[] = {mma_operand<T>(front ? upper.x : upper.z), mma_operand<T>(front ? lower.x : lower.z),
                                   mma_operand<T>(front ? upper.y : upper.w),
                                   mma_operand<T>(front ? lower.y : lower.w)};
#pragma unroll
        for (int octet = 0; octet < filter_octets; ++octet) {
            mma<T>(sums[part % 2][octet], a, front ? b[octet].x : b[octet].z, front ? b[octet].y : b[octet].w);
        }
    }
}

/// Puts the weights in the order that lanes read them, with the filters dealt so that a lane ends with 8 adjacent ones.
__device__ __forceinline__ void stage_constants(const GemmParamsWith<ConvSources>& params, uint4* weights,
                                                BoundVector* vectors) {
    const GemmParams& p = params.gemm;
    for (int index = threadIdx.x; index < p.steps * direct_filters * step_vectors; index += gemm_threads) {
        const int lane = index % 32, octet = index / 32 % filter_octets, round = index / (32 * filter_octets);
        const int filter = lane / 8 * 8 + octet * 2 + lane / 4 % 2;
        cp_async_cg(shared_address(weights + index), p.weights + round / 2 * (direct_filters * step_bytes) +
                                                         vector_offset(filter, round % 2 * round_vectors + lane % 4));
    }
    cp_async_commit_group();
    const Window& window = params.sources.window;
    for (int index = threadIdx.x; index < p.steps * step_vectors; index += gemm_threads) {
        const DepthVector vector = p.vectors[index];
        const PixelRows image = params.sources.images[vector.source];
        const std::int64_t shift = std::int64_t{vector.row_offset} * window.columns.input + vector.column_offset;
        // A vector of padding reads a row that no image has.
        vectors[index] = {image.data + vector.channel_bytes + shift * image.pixel_bytes, image.pixel_bytes,
                          vector.bytes, vector.bytes > 0 ? vector.row_offset : 1 << 30, vector.column_offset};
    }
}

/// Stores or publishes the warp's pixels.
template <class T>
__device__ __forceinline__ void finish_pixels(const GemmParams& p, const float (&sums)[2][filter_octets][4],
                                              const PixelAddresses* addresses, Pixel own_pixel) {
    const PixelTarget& target = p.tiles.target;
    const int lane = threadIdx.x % 32;
    const ChannelRange range = chunk_range(lane % 4, p.group_filters);
    const auto stores = [&](int i) { return range.count > 0 && addresses[lane / 4 + i * 8].output != nullptr; };
    const auto chunk = [&](int i) { return OutputChunk<T>(p, addresses[lane / 4 + i * 8], range.first, range.count); };
    PackedChunk<T> published[lane_rows] = {};
    float own_threshold = 0;
    if (target.is_sparse()) {
        own_threshold = target.thresholds[max(own_pixel.image, 0)];
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
            published[i] = stores(i) ? chunk(i).published() : published[i];
        }
    }
    std::uint32_t own_moved = 0;
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
        Chunk<float> row;
        CONVOY_FOR_CHUNK (j) {
            row[j] = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        }
        bool publishes = stores(i);
        const PackedChunk<T> values = publishes ? chunk(i).finish(row) : PackedChunk<T>{};
        if (target.is_sparse()) {
            const float threshold = __shfl_sync(all_lanes, own_threshold, lane / 4 + i * 8);
            const std::uint32_t steps =
                quad_steps(publishes ? values.steps_from(published[i], range.count, threshold) : 0);
            publishes = publishes && steps > ChangeMeter(threshold).limit(p.group_filters, target.size.channels);
            const std::uint32_t moved_lanes = __ballot_sync(all_lanes, publishes);
            own_moved = lane / 8 == i ? moved_lanes >> (lane % 8 * 4) & 0xf : own_moved;
        }
        if (publishes) {
            chunk(i).store(values);
        }
    }
    if (own_moved != 0) {
        target.mark(own_pixel);
    }
}

/// Starts to fetch the middle of each row of a pixel's window, in the first image, from the GPU's memory.
__device__ __forceinline__ void prefetch_window(const ConvSources& sources, Pixel pixel) {
    const Window& window = sources.window;
    const std::int32_t column = tap_position(window.columns, pixel.column, window.columns.taps / 2);
#pragma unroll 1
    for (int tap = 0; tap < window.rows.taps && pixel.image >= 0 && is_inside(window.columns, column); ++tap) {
        const std::int32_t row = tap_position(window.rows, pixel.row, tap);
        if (is_inside(window.rows, row)) {
            const std::int64_t number = (pixel.image * window.rows.input + row) * window.columns.input + column;
            prefetch_l2(sources.images[0].data + number * sources.images[0].pixel_bytes);
        }
    }
}

template <class T>
__global__ void __launch_bounds__(gemm_threads, 2)
    direct_kernel(const __grid_constant__ GemmParamsWith<ConvSources> params) {
    extern __shared__ uint4 staged_weights[];
    __shared__ PixelAddresses addresses[gemm_threads];
    const GemmParams& p = params.gemm;
    const Window& window = params.sources.window;
    const int lane = threadIdx.x % 32;
    const int padded_rounds = p.steps * 2;
    const int rounds = padded_rounds - (p.last_step_vectors <= round_vectors ? 1 : 0);
    auto* vectors = reinterpret_cast<BoundVector*>(staged_weights + padded_rounds * filter_octets * 32);
    await_earlier_kernels();
    const std::int32_t count = p.tiles.target.count();
    if (std::int64_t{blockIdx.x} * gemm_threads >= count) {
        return;
    }
    stage_constants(params, staged_weights, vectors);
    cp_async_wait_group<0>();
    __syncthreads();

    const auto pixel_at = [&](std::int32_t position) {
        return position < count ? p.tiles.target.pixel(position) : Pixel{-1, 0, 0};
    };
    Pixel next = pixel_at(blockIdx.x * gemm_threads + threadIdx.x);
    for (std::int32_t first = blockIdx.x * gemm_threads + threadIdx.x / 32 * warp_pixels; first < count;) {
        const Pixel pixel = next;
        first += gridDim.x * gemm_threads;
        next = pixel_at(first + lane);
        const auto own = PixelAddresses::of<T>(p, pixel);
        __syncwarp();
        addresses[threadIdx.x] = own;
        if (p.tiles.target.is_sparse() && pixel.image >= 0) {
            prefetch_l2(own.output);
        }
        const std::int32_t row = tap_position(window.rows, pixel.row, 0),
                           column = tap_position(window.columns, pixel.column, 0);
        LaneWindows windows;
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
            const int owner = lane / 4 + i * 8;
            windows.row[i] = __shfl_sync(all_lanes, pixel.image < 0 ? window.rows.input : row, owner);
            windows.column[i] = __shfl_sync(all_lanes, column, owner);
            windows.origin[i] =
                __shfl_sync(all_lanes, (pixel.image * window.rows.input + row) * window.columns.input + column, owner);
        }

        const auto biases = reinterpret_cast<const StoredChunk<float>*>(p.biases)[lane % 4];
        float sums[2][filter_octets][4];
#pragma unroll
        for (int i = 0; i < 2 * filter_octets * 4; ++i) {
            sums[i / 16][i / 4 % 4][i % 4] = biases.values[i / 4 % 4 * 2 + i % 2];
        }
        const uint4* weights = staged_weights + lane;
        const auto load = [&](int round) {
            return load_round(window, windows, vectors[round * round_vectors + lane % 4]);
        };
        // Two rounds take turns, so that one is in flight while the other is multiplied.
        Round even = load(0);
        int round = 0;
#pragma unroll 1
        for (; round + 2 < rounds; round += 2, weights += 2 * filter_octets * 32) {
            const Round odd = load(round + 1);
            multiply_round<T>(sums, even, weights);
            even = load(round + 2);
            multiply_round<T>(sums, odd, weights + filter_octets * 32);
        }
        const Round last = load(round + 1);
        prefetch_window(params.sources, next);
        multiply_round<T>(sums, even, weights);
        if (round + 1 < rounds) {
            multiply_round<T>(sums, last, weights + filter_octets * 32);
        }
        finish_pixels<T>(p, sums, addresses + threadIdx.x / 32 * warp_pixels, pixel);
    }
}

} // namespace

GemmKernels direct_conv_kernels(DType dtype) {
    const void* kernel =
        with_kernel_type(dtype, [](auto type) { return reinterpret_cast<const void*>(direct_kernel<decltype(type)>); });
    return {{{kernel, direct_filters}}};
}

} // namespace convoy::cuda

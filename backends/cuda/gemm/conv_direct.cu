// The convolution for layers whose weights all fit in shared memory. Each warp takes 32 pixels on its own and loads
// them from global memory straight into mma's registers, so nothing waits on a barrier.

#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/gemm_kernel.cuh"
#include "cuda/gemm/warp_engine.cuh"
#include "cuda/pieces.cuh"

namespace convoy::cuda {
namespace {

constexpr int warp_pixels = 32;
constexpr int lane_rows = 4;    ///< Rows `lane / 4 + 8 * i` of the warp's pixels.
constexpr int round_pieces = 4; ///< Of each round of the depth, a lane loads piece `lane % 4`.
constexpr int filter_octets = direct_filters / 8;

/// A `DepthPiece` with its source looked up.
struct alignas(16) BoundPiece {
    const char* first; ///< For a window whose first tap is pixel 0.
    std::int32_t pixel_bytes, bytes;
    std::int32_t row_offset, column_offset;
};
static_assert(sizeof(BoundPiece) * step_pieces == direct_table_bytes);

struct LaneWindows {
    std::int32_t row[lane_rows], column[lane_rows], origin[lane_rows];
};

struct Round {
    uint4 rows[lane_rows];
    std::int32_t bytes;
};

__device__ __forceinline__ Round load_round(const Window& window, const LaneWindows& windows, const BoundPiece piece) {
    Round round{{}, piece.bytes};
    const auto for_each_row = [&](auto load) {
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
            const bool inside = is_inside(window.rows, windows.row[i] + piece.row_offset) &
                                is_inside(window.columns, windows.column[i] + piece.column_offset);
            round.rows[i] = load(inside, piece.first + std::int64_t{windows.origin[i]} * piece.pixel_bytes);
        }
    };
    if (is_aligned(piece.first)) {
        for_each_row([](bool inside, const char* source) { return load_piece_if(inside, source); });
    } else {
        for_each_row([&](bool inside, const char* source) { return load_unaligned(source, inside ? piece.bytes : 0); });
    }
    return round;
}

/// mma sums over the depth in any order, so a lane's piece stands for its share of two instructions.
template <class T>
__device__ __forceinline__ void multiply_round(float (&sums)[2][filter_octets][4], Round round, const uint4* weights) {
    if (round.bytes % piece_bytes != 0) {
#pragma unroll
        for (uint4& piece : round.rows) {
            piece = first_bytes(piece, round.bytes);
        }
    }
    std::uint32_t a[2][2][4];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const uint4 upper = round.rows[half * 2], lower = round.rows[half * 2 + 1];
        const std::uint32_t words[] = {upper.x, lower.x, upper.y, lower.y, upper.z, lower.z, upper.w, lower.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            a[half][i / 4][i % 4] = std::is_same_v<T, float> ? rounded_to_tf32(words[i]) : words[i];
        }
    }
    __syncwarp();
#pragma unroll
    for (int octet = 0; octet < filter_octets; ++octet) {
        const uint4 b = weights[octet * 32];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            mma<T>(sums[half][octet], a[half][0], b.x, b.y);
            mma<T>(sums[half][octet], a[half][1], b.z, b.w);
        }
    }
}

/// Puts the weights in the order that lanes read them, with the filters dealt so that a lane ends with 8 adjacent ones.
__device__ __forceinline__ void stage_constants(const GemmParamsWith<ConvSources>& params, uint4* weights,
                                                BoundPiece* pieces) {
    const GemmParams& p = params.gemm;
    for (int index = threadIdx.x; index < p.filter_tiles.value() * p.steps * direct_filters * step_pieces;
         index += gemm_threads) {
        const int lane = index % 32, octet = index / 32 % filter_octets, round = index / (32 * filter_octets);
        const int filter = lane / 8 * 8 + octet * 2 + lane / 4 % 2;
        copy_once(shared_address(weights + index), p.weights + round / 2 * (direct_filters * step_bytes) +
                                                       piece_offset(filter, round % 2 * round_pieces + lane % 4));
    }
    end_copy_group();
    const Window& window = params.sources.window;
    for (int index = threadIdx.x; index < p.steps * step_pieces; index += gemm_threads) {
        const DepthPiece piece = p.pieces[index];
        const PixelRows image = params.sources.images[piece.source];
        const std::int64_t shift = std::int64_t{piece.row_offset} * window.columns.input + piece.column_offset;
        // A piece of padding reads a row that no image has.
        pieces[index] = {image.data + piece.channel_bytes + shift * image.pixel_bytes, image.pixel_bytes, piece.bytes,
                         piece.bytes > 0 ? piece.row_offset : 1 << 30, piece.column_offset};
    }
}

/// Stores or publishes a block of filters. The result is not zero when it published this lane's own pixel.
template <class T>
__device__ __forceinline__ std::uint32_t finish_filters(const GemmParams& p, const float (&sums)[2][filter_octets][4],
                                                        Pixel own_pixel, float own_threshold, ChannelRange range) {
    const int lane = threadIdx.x % 32;
    const ImageView output = channels_from<T>(p.tiles.target.view, 0);
    const ConvEpilogue epilogue{p.epilogue.activation, channels_from<T>(p.epilogue.residual, 0),
                                p.epilogue.residual_activation};
    std::uint32_t published = 0;
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
        const int owner = lane / 4 + i * 8;
        const Pixel pixel{__shfl_sync(all_lanes, own_pixel.image, owner), __shfl_sync(all_lanes, own_pixel.row, owner),
                          __shfl_sync(all_lanes, own_pixel.column, owner)};
        Chunk<float> values;
        CONVOY_FOR_CHUNK (j) {
            values[j] = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        }
        bool stores = pixel.image >= 0 && range.count > 0;
        if (stores) {
            epilogue.apply(values, pixel, range);
        }
        if (p.tiles.target.is_sparse()) {
            const float threshold = __shfl_sync(all_lanes, own_threshold, owner);
            const std::uint32_t moved_lanes = __ballot_sync(
                all_lanes, stores && (threshold < 0 || chunk_moved(output, pixel, range, values, threshold)));
            stores = stores && (moved_lanes >> (lane / 4 * 4) & 0xf) != 0;
            published |= lane / 8 == i ? moved_lanes >> (lane % 8 * 4) & 0xf : 0;
        }
        if (stores) {
            store_chunk(output, pixel, range, values);
        }
    }
    return published;
}

template <class T>
__global__ void __launch_bounds__(gemm_threads, 2)
    direct_kernel(const __grid_constant__ GemmParamsWith<ConvSources> params) {
    extern __shared__ uint4 staged_weights[];
    const GemmParams& p = params.gemm;
    const Window& window = params.sources.window;
    const int lane = threadIdx.x % 32;
    const int tile_rounds = p.steps * 2;
    const int rounds = tile_rounds - (p.last_step_pieces <= round_pieces ? 1 : 0);
    auto* pieces =
        reinterpret_cast<BoundPiece*>(staged_weights + p.filter_tiles.value() * tile_rounds * filter_octets * 32);
    await_earlier_kernels();
    const std::int32_t count = p.tiles.target.count();
    if (std::int64_t{blockIdx.x} * gemm_threads >= count) {
        return;
    }
    stage_constants(params, staged_weights, pieces);
    await_copy_groups<0>();
    __syncthreads();

    const auto pixel_at = [&](std::int32_t position) {
        return position < count ? p.tiles.target.pixel(position) : Pixel{-1, 0, 0};
    };
    Pixel next = pixel_at(blockIdx.x * gemm_threads + threadIdx.x);
    for (std::int32_t first = blockIdx.x * gemm_threads + threadIdx.x / 32 * warp_pixels; first < count;) {
        const Pixel pixel = next;
        first += gridDim.x * gemm_threads;
        next = pixel_at(first + lane);
        float threshold = 0;
        if (p.tiles.target.is_sparse() && pixel.image >= 0) {
            threshold = p.tiles.target.thresholds[pixel.image];
            asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const T*>(p.tiles.target.view.data) +
                                                          p.tiles.target.view.offset(pixel)));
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

        std::uint32_t published = 0;
        for (int tile = 0; tile < p.filter_tiles.value(); ++tile) {
            const ChannelRange range = chunk_range(tile * filter_octets + lane % 4, p.group_filters);
            const auto biases = *reinterpret_cast<const StoredChunk<float>*>(p.biases + range.first);
            float sums[2][filter_octets][4];
#pragma unroll
            for (int i = 0; i < 2 * filter_octets * 4; ++i) {
                sums[i / 16][i / 4 % 4][i % 4] = biases.values[i / 4 % 4 * 2 + i % 2];
            }
            const uint4* weights = staged_weights + tile * tile_rounds * filter_octets * 32 + lane;
            const auto load = [&](int round) {
                return load_round(window, windows, pieces[round * round_pieces + lane % 4]);
            };
            // Two rounds take turns, so that one is in flight while the other is multiplied.
            Round even = load(0), odd;
#pragma unroll 1
            for (int round = 0;; round += 2, weights += 2 * filter_octets * 32) {
                if (round + 1 < rounds) {
                    odd = load(round + 1);
                }
                multiply_round<T>(sums, even, weights);
                if (round + 1 >= rounds) {
                    break;
                }
                if (round + 2 < rounds) {
                    even = load(round + 2);
                }
                multiply_round<T>(sums, odd, weights + filter_octets * 32);
                if (round + 2 >= rounds) {
                    break;
                }
            }
            published |= finish_filters<T>(p, sums, pixel, threshold, range);
        }
        if (published != 0) {
            p.tiles.target.mark(pixel);
        }
    }
}

} // namespace

GemmKernels direct_conv_kernels(DType dtype) {
    const void* kernel =
        with_kernel_type(dtype, [](auto type) { return reinterpret_cast<const void*>(direct_kernel<decltype(type)>); });
    return {{{kernel, direct_filters}}};
}

} // namespace convoy::cuda

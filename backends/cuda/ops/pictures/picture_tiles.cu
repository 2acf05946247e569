#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/pictures/picture_terms.cuh"

namespace convoy::cuda {
namespace {

using Shape = PictureConvShape;
using Params = PictureTileParams;

constexpr int tile_threads = 32 * Params::tile_rows;
constexpr int octets = Shape::group_filters / 8;
constexpr int fragment_vectors = Shape::fragment_bytes / vector_bytes;
/// A warp takes so many units at once, which share each load of the weights.
constexpr int units = 2;

/// `first` is the pixel in the picture where the tile's terms start. Its column is a multiple of four.
__device__ __forceinline__ void stage_terms(const Params& p, Pixel first, uint4* terms) {
    constexpr int loads_at_once = 3;
    const auto& [rows, columns] = p.conv.window;
    const std::int32_t quads = p.rows * p.row_quads.value();
#pragma unroll 1
    for (std::int32_t done = threadIdx.x; done < quads; done += loads_at_once * tile_threads) {
        std::uint32_t words[loads_at_once][3];
        bool inside[loads_at_once];
#pragma unroll
        for (int i = 0; i < loads_at_once; ++i) {
            std::int32_t row = done + i * tile_threads;
            const std::int32_t column = first.column + 4 * p.row_quads.split(row);
            inside[i] = (row < p.rows) & is_inside(rows, first.row + row) & is_inside(columns, column);
            const std::uint32_t byte = std::uint32_t(first.image) * p.conv.image_bytes +
                                       std::uint32_t(first.row + row) * p.conv.row_bytes + std::uint32_t(column) * 3;
#pragma unroll
            for (int word = 0; word < 3; ++word) {
                words[i][word] = inside[i] ? reinterpret_cast<const std::uint32_t*>(p.conv.samples + byte)[word] : 0;
            }
        }
#pragma unroll
        for (int i = 0; i < loads_at_once; ++i) {
            const auto [a, b, c] = words[i];
            const uint2 pixels[] = {terms_of(p.conv, a), terms_of(p.conv, __funnelshift_r(a, b, 24)),
                                    terms_of(p.conv, __funnelshift_r(b, c, 16)), terms_of(p.conv, c >> 8)};
#pragma unroll
            for (int pair = 0; pair < 2 && done + i * tile_threads < quads; ++pair) {
                const uint2 left = pixels[2 * pair], right = pixels[2 * pair + 1];
                terms[2 * (done + i * tile_threads) + pair] =
                    inside[i] ? uint4{left.x, left.y, right.x, right.y} : uint4{};
            }
        }
    }
}

/// `window` is the first term of the lane's first pixel.
template <int Sets, int Groups>
__device__ __forceinline__ void multiply(const Params& p, float (&sums)[units][Groups][octets][4], const uint2* window,
                                         const uint4* weights) {
    const Shape& shape = p.conv.shape;
    const auto* taps =
        reinterpret_cast<const Shape::Tap*>(static_cast<const char*>(p.conv.packed.data) + p.conv.taps_at);
    const int pitch = 4 * p.row_quads.value(), half_set = Shape::set_pixels / 2 * p.conv.window.columns.stride;
    const int set_vectors = shape.steps * shape.parts * Groups * fragment_vectors;
#pragma unroll 1
    for (int step = 0; step < shape.steps; ++step) {
        // A tap past the last has every bit, which names the first, and weights of zero.
        const std::uint32_t bits = __ldg(&taps[step * Shape::step_taps + threadIdx.x % 4].bits);
        const uint2* tap = window + (__ffs(bits) - 1) * pitch + (__ffs(bits >> 16) - 1);
        std::uint32_t a[units * Sets][4];
#pragma unroll
        for (int half = 0; half < 2 * units * Sets; ++half) {
            const uint2 terms = tap[half * half_set];
            a[half / 2][half % 2] = terms.x;
            a[half / 2][2 + half % 2] = terms.y;
        }
#pragma unroll 1
        for (int part = 0; part < shape.parts; ++part, weights += Groups * fragment_vectors) {
#pragma unroll
            for (int set = 0; set < Sets; ++set) {
#pragma unroll
                for (int pair = 0; pair < Groups * octets / 2; ++pair) {
                    const uint4 b = __ldg(weights + set * set_vectors + pair * 32);
#pragma unroll
                    for (int unit = 0; unit < units; ++unit) {
                        mma<Float16>(sums[unit][pair / 2][pair % 2 * 2], a[unit * Sets + set], b.x, b.y);
                        mma<Float16>(sums[unit][pair / 2][pair % 2 * 2 + 1], a[unit * Sets + set], b.z, b.w);
                    }
                }
            }
        }
    }
}

/// A warp takes a row of the tile.
template <class T, int Sets, int Groups>
__global__ void __launch_bounds__(tile_threads, Groups == 1 ? 3 : 2) picture_tiles(const __grid_constant__ Params p) {
    extern __shared__ uint4 terms[];
    const auto& [rows, columns] = p.conv.window;
    const MaskedTarget& target = p.conv.partition.target;
    std::int32_t image = blockIdx.x;
    const std::int32_t left = p.column_tiles.split(image) * Params::tile_columns;
    const std::int32_t top = p.row_tiles.split(image) * Params::tile_rows;
    const std::int32_t first_column = tap_position(columns, left, 0);
    await_earlier_kernels();
    stage_terms(p, {image, tap_position(rows, top, 0), first_column & ~3}, terms);
    __syncthreads();

    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    if (top + warp >= target.size.height) {
        return;
    }
    const auto* constants = static_cast<const char*>(p.conv.packed.data);
    const int slice_vectors = Sets * p.conv.shape.steps * p.conv.shape.parts * Groups * fragment_vectors;
    const std::int32_t row_start = (image * target.size.height + top + warp) * target.size.width;
    const int end = min(+Params::tile_columns, target.size.width - left);
#pragma unroll 1
    for (int first = 0; first < end; first += units * Sets * Shape::set_pixels) {
#pragma unroll 1
        for (int slice = 0; slice < p.conv.shape.slices; ++slice) {
            float sums[units][Groups][octets][4] = {};
            multiply<Sets, Groups>(p, sums,
                                   reinterpret_cast<const uint2*>(terms) +
                                       warp * rows.stride * 4 * p.row_quads.value() + (first_column & 3) +
                                       (first + lane / 4) * columns.stride,
                                   reinterpret_cast<const uint4*>(constants) + slice * slice_vectors + lane);
#pragma unroll
            for (int group = 0; group < Groups; ++group) {
                const int chunk = (slice * Groups + group) * octets + lane % (octets / Sets);
                const ChannelRange range = chunk_range(chunk, target.size.channels);
                const Shape::Finish finish =
                    reinterpret_cast<const Shape::Finish*>(constants + p.conv.finishes_at)[chunk];
#pragma unroll
                for (int half = 0; half < 2 * units; ++half) {
                    const int column =
                        first + (half / 2 * Sets + lane / 2 % Sets) * Shape::set_pixels + half % 2 * 8 + lane / 4;
                    const PackedChunk<T> values = finished<T>(p.conv, finish, sums[half / 2][group], half % 2);
                    if (column < end && range.count > 0) {
                        PackedOutput<T>::store(target.view, {{}, row_start + left + column}, range, values);
                    }
                }
            }
        }
    }
}

} // namespace

std::optional<Params> picture_tiles_for(const PictureConvParams& conv) {
    const auto& [rows, columns] = conv.window;
    const ImageSize& size = conv.partition.target.size;
    // The first pixel may be the last of its four.
    const std::int64_t tile_rows = input_extent(rows, Params::tile_rows);
    const std::int64_t quads = divide_up<std::int64_t>(input_extent(columns, Params::tile_columns) + 3, 4);
    const bool has_whole_words = (conv.first_byte | conv.image_bytes | conv.row_bytes | columns.input) % 4 == 0;
    if (conv.partition.target.is_sparse() || conv.channels != 3 || !has_whole_words ||
        tile_rows * quads * 4 * Params::term_bytes > 48 << 10) {
        return std::nullopt;
    }
    return Params{conv, Divisor(divide_up(size.width, +Params::tile_columns)),
                  Divisor(divide_up(size.height, +Params::tile_rows)), static_cast<std::int32_t>(tile_rows),
                  Divisor(static_cast<std::int32_t>(quads))};
}

void launch_picture_tiles(const Launch& launch, const Params& params) {
    const MaskedTarget& target = params.conv.partition.target;
    const Shape& shape = params.conv.shape;
    const auto blocks = unsigned(target.size.images * params.row_tiles.value() * params.column_tiles.value());
    with_kernel_type(target.view.dtype, [&](auto type) {
        using T = decltype(type);
        start(launch,
              shape.sets == 2     ? picture_tiles<T, 2, 1>
              : shape.groups == 1 ? picture_tiles<T, 1, 1>
                                  : picture_tiles<T, 1, 2>,
              {blocks, tile_threads, params.shared_bytes()}, params);
    });
}

} // namespace convoy::cuda

// Samples go from global memory straight into mma's registers. See picture_conv.hpp.

#include "cuda/ops/pictures/picture_conv.hpp"

#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/pictures/picture_terms.cuh"

namespace convoy::cuda {
namespace {

using Shape = PictureConvShape;

constexpr int octets = Shape::group_filters / 8;
constexpr int fragment_vectors = Shape::fragment_bytes / vector_bytes;

/// An output pixel's window: its first byte, which may lie outside the picture, and the bits of the taps inside.
struct SampleWindow {
    std::uint32_t first_byte, inside;

    __device__ __forceinline__ static std::uint32_t inside_bits(const WindowAxis& axis, std::int32_t start) {
        const auto below = [](std::int32_t count) { return (1U << min(max(count, 0), +Shape::longest_side)) - 1; };
        return below(axis.input - start) & ~below(-start);
    }

    __device__ __forceinline__ static SampleWindow of(const PictureConvParams& p, Pixel pixel) {
        const std::int32_t row = tap_position(p.window.rows, pixel.row, 0);
        const std::int32_t column = tap_position(p.window.columns, pixel.column, 0);
        return {p.first_byte + std::uint32_t(pixel.image) * p.image_bytes + std::uint32_t(row) * p.row_bytes +
                    std::uint32_t(column) * p.channels,
                inside_bits(p.window.rows, row) | inside_bits(p.window.columns, column) << 16};
    }

    __device__ __forceinline__ bool has(Shape::Tap tap) const { return (tap.bits & ~inside) == 0; }

    /// The tap's samples in the low bytes, from the one or two words that hold them.
    __device__ __forceinline__ std::uint32_t load(const PictureConvParams& p, Shape::Tap tap) const {
        const std::uint32_t first = first_byte + tap.offset, last = first + p.channels - 1;
        const auto word = [&](std::uint32_t byte) {
            return has(tap) ? *reinterpret_cast<const std::uint32_t*>(p.samples + (byte & ~3U)) : 0;
        };
        return __funnelshift_r(word(first), word(last), first * 8);
    }
};

template <int Groups>
__device__ __forceinline__ void multiply_set(const PictureConvParams& p, float (&sums)[Groups][octets][4],
                                             const SampleWindow (&windows)[2], const uint4* weights) {
    constexpr int steps_at_once = 3;
    const auto* taps = BlockPixels::shared<const Shape::Tap>(p.taps_at) + threadIdx.x % 4;
#pragma unroll 1
    for (int first = 0; first < p.shape.steps; first += steps_at_once) {
        std::uint32_t a[steps_at_once][4];
#pragma unroll
        for (int i = 0; i < steps_at_once; ++i) {
            const Shape::Tap tap =
                first + i < p.shape.steps ? taps[(first + i) * Shape::step_taps] : Shape::Tap{0, ~0U};
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const uint2 terms = terms_of(p, windows[half].load(p, tap));
                const bool inside = windows[half].has(tap);
                a[i][half] = inside ? terms.x : 0;
                a[i][2 + half] = inside ? terms.y : 0;
            }
        }
#pragma unroll
        for (int i = 0; i < steps_at_once; ++i) {
            const int parts = first + i < p.shape.steps ? p.shape.parts : 0;
#pragma unroll 1
            for (int part = 0; part < parts; ++part, weights += Groups * fragment_vectors) {
#pragma unroll
                for (int pair = 0; pair < Groups * octets / 2; ++pair) {
                    const uint4 b = weights[pair * 32];
                    mma<Float16>(sums[pair / 2][pair % 2 * 2], a[i], b.x, b.y);
                    mma<Float16>(sums[pair / 2][pair % 2 * 2 + 1], a[i], b.z, b.w);
                }
            }
        }
    }
}

/// Stores a chunk of the batch's pixel at `position`, or in a sparse run compares it and holds it.
template <class T>
__device__ __forceinline__ void deliver(const PictureConvParams& p, const BlockPixel& pixel, int position, int chunk,
                                        const float (&sums)[octets][4], int half) {
    using Output = PackedOutput<T>;
    const MaskedTarget& target = p.partition.target;
    const ChannelRange range = chunk_range(chunk, target.size.channels);
    const PackedChunk<T> values =
        finished<T>(p, BlockPixels::shared<const Shape::Finish>(p.finishes_at)[chunk], sums, half);
    if (!target.is_sparse()) {
        Output::store(target.view, pixel, range, values);
        return;
    }
    held_values<Output>(p.partition)[position * p.partition.chunks.value() + chunk] = values;
    const PackedChunk<T> published = pixel.threshold < 0 ? values : Output::published(target.view, pixel, range);
    add_steps(p.partition, pixel, position, values.steps_from(published, range.count, pixel.threshold));
}

template <class T, int Sets, int Groups>
__device__ __forceinline__ void compute_unit(const PictureConvParams& p, std::int32_t first, std::int32_t count,
                                             int unit) {
    const BlockPixels pixels(p.partition);
    const int lane = threadIdx.x % 32, slice = p.slices.split(unit);
    const auto position = [&](int set, int half) {
        return (unit * Sets + set) * Shape::set_pixels + half * 8 + lane / 4;
    };
    const auto pixel = [&](int set, int half) { return pixels.at(first + min(position(set, half), count - 1)); };

    // The lanes of a quad need the same windows, so each works out one.
    const SampleWindow own = SampleWindow::of(p, pixel(lane / 2 % Sets, lane % 2).pixel);
    const auto window = [&](int set, int half) {
        return SampleWindow{__shfl_sync(all_lanes, own.first_byte, set * 2 + half, 4),
                            __shfl_sync(all_lanes, own.inside, set * 2 + half, 4)};
    };
    float sums[Groups][octets][4] = {};
    const int set_vectors = p.shape.steps * p.shape.parts * Groups * fragment_vectors;
#pragma unroll
    for (int set = 0; set < Sets; ++set) {
        const SampleWindow windows[] = {window(set, 0), window(set, 1)};
        multiply_set<Groups>(p, sums, windows,
                             BlockPixels::shared<const uint4>() + (slice * Sets + set) * set_vectors + lane);
    }

    const int own_set = lane / 2 % Sets;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const BlockPixel at = pixel(own_set, half);
#pragma unroll
        for (int group = 0; group < Groups; ++group) {
            const int chunk = (slice * Groups + group) * octets + lane % (octets / Sets);
            if (position(own_set, half) < count && chunk < p.partition.chunks.value()) {
                deliver<T>(p, at, position(own_set, half), chunk, sums[group], half);
            }
        }
    }
    __syncwarp();
}

template <class T, int Sets, int Groups>
__global__ void __launch_bounds__(packed_threads, 3 - Groups)
    picture_conv(const __grid_constant__ PictureConvParams p) {
    BlockPixels::stage(p.packed);
    compute_units<T, Sets * Shape::set_pixels>(p.partition, p.slices,
                                               [&](auto... unit) { compute_unit<T, Sets, Groups>(p, unit...); });
}

} // namespace

KernelFunction<PictureConvParams> picture_conv_kernel(DType dtype, const PictureConvShape& shape) {
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        return shape.sets == 2     ? picture_conv<T, 2, 1>
               : shape.groups == 1 ? picture_conv<T, 1, 1>
                                   : picture_conv<T, 1, 2>;
    });
}

} // namespace convoy::cuda

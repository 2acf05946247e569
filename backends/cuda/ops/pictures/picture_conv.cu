// Samples go from global memory straight into mma's registers, and results are compared and stored from them. See
// picture_conv.hpp.

#include "cuda/ops/pictures/picture_conv.hpp"

#include "cuda/arch/warp_mma.cuh"
#include "cuda/epilogue/epilogue.cuh"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {
namespace {

using Shape = PictureConvShape;
using Params = PictureConvParams;

constexpr int octets = Shape::group_filters / 8;
constexpr int fragment_vectors = Shape::fragment_bytes / vector_bytes;
constexpr int warps = Params::threads / 32;

template <class T> __device__ __forceinline__ T* constants_at(std::int32_t offset) {
    extern __shared__ uint4 constants[];
    return reinterpret_cast<T*>(reinterpret_cast<char*>(constants) + offset);
}

/// The four terms of the pixel whose samples are the low bytes. Under the byte 0x64, a sample is the float16 of 1024
/// more.
__device__ __forceinline__ uint2 terms_of(const Params& p, std::uint32_t samples) {
    const auto two = [&](std::uint32_t selector, std::uint32_t factors, std::uint32_t shifts) {
        return bit_cast<std::uint32_t>(__hfma2(bit_cast<__half2>(__byte_perm(samples, 0x64646464U, selector)),
                                               bit_cast<__half2>(factors), bit_cast<__half2>(shifts)));
    };
    constexpr std::uint32_t one_256th = 0x1c00;
    return {two(0x4140, one_256th * 0x10001, p.first_shifts), two(0x4442, one_256th, p.last_shifts)};
}

/// A lane's windows in a unit, which lie above each other.
template <int Count, bool IsPlain> class Windows {
public:
    __device__ __forceinline__ Windows(const Params& p, Pixel first) : p_(p) {
        const auto& [rows, columns] = p.window;
        const std::int32_t row = tap_position(rows, first.row, 0), column = tap_position(columns, first.column, 0);
        first_byte_ = p.first_byte + std::uint32_t(first.image) * p.image_bytes + std::uint32_t(row) * p.row_bytes +
                      std::uint32_t(column) * p.channels;
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            inside_[i] = inside_bits(rows, row + i * rows.stride) | inside_bits(columns, column) << 16;
        }
    }

    /// The tap's terms in window `i`, from the one or two words that hold its samples.
    __device__ __forceinline__ uint2 terms(int i, Shape::Tap tap) const {
        const std::uint32_t top = first_byte_ + tap.offset;
        if constexpr (IsPlain) {
            const auto* words = reinterpret_cast<const std::uint32_t*>(
                advanced(reinterpret_cast<const char*>(p_.samples) + i * p_.window_bytes, top / 4, 4));
            return terms_of(p_, __funnelshift_r(words[0], words[1], top * 8));
        } else {
            const std::uint32_t first = top + i * p_.window_bytes;
            const bool is_inside = (tap.bits & ~inside_[i]) == 0;
            const auto word = [&](std::uint32_t byte) {
                return is_inside ? *reinterpret_cast<const std::uint32_t*>(p_.samples + (byte & ~3U)) : 0;
            };
            const uint2 found = terms_of(p_, __funnelshift_r(word(first), word(first + p_.channels - 1), first * 8));
            return {is_inside ? found.x : 0, is_inside ? found.y : 0};
        }
    }

private:
    __device__ __forceinline__ static std::uint32_t inside_bits(const WindowAxis& axis, std::int32_t start) {
        const auto below = [](std::int32_t count) { return (1U << min(max(count, 0), +Shape::longest_side)) - 1; };
        return below(axis.input - start) & ~below(-start);
    }

    const Params& p_;
    std::uint32_t first_byte_, inside_[Count];
};

/// `first` is the lane's pixel in the unit's first row.
template <int Sets, int Groups, bool IsPlain>
__device__ __forceinline__ void multiply(const Params& p, float (&sums)[Groups][octets][4], Pixel first, int slice) {
    const Windows<2 * Sets, IsPlain> windows(p, first);
    const auto* taps = constants_at<const Shape::Tap>(p.taps_at) + threadIdx.x % 4;
    constexpr int part_vectors = Sets * Groups * fragment_vectors;
    const auto* weights =
        constants_at<const uint4>(0) + slice * p.shape.steps * p.shape.parts * part_vectors + threadIdx.x % 32;
#pragma unroll 1
    for (int done = 0; done == 0 || done < p.shape.steps; done += Shape::steps_at_once) {
        std::uint32_t a[Shape::steps_at_once][Sets][4];
#pragma unroll
        for (int step = 0; step < Shape::steps_at_once; ++step) {
            const Shape::Tap tap = taps[(done + step) * Shape::step_taps];
#pragma unroll
            for (int i = 0; i < 2 * Sets; ++i) {
                const uint2 terms = windows.terms(i, tap);
                a[step][i / 2][i % 2] = terms.x;
                a[step][i / 2][2 + i % 2] = terms.y;
            }
        }
        int part = 0;
#pragma unroll 1
        do {
#pragma unroll
            for (int step = 0; step < Shape::steps_at_once; ++step) {
                if (step > 0 && done + step >= p.shape.steps) {
                    break;
                }
#pragma unroll
                for (int pair = 0; pair < Sets * Groups * octets / 2; ++pair) {
                    const uint4 b = weights[(part * p.shape.steps + done + step) * part_vectors + pair * 32];
                    auto& group = sums[pair / 2 % Groups];
                    mma<Float16>(group[pair % 2 * 2], a[step][pair / 2 / Groups], b.x, b.y);
                    mma<Float16>(group[pair % 2 * 2 + 1], a[step][pair / 2 / Groups], b.z, b.w);
                }
            }
        } while (++part < p.shape.parts);
    }
}

/// A lane's eight results for each of its two pixels.
template <class T>
__device__ __forceinline__ void finish(const Params& p, const float (&sums)[octets][4], int chunk,
                                       PackedChunk<T> (&results)[2]) {
    const Shape::Finish factors = constants_at<const Shape::Finish>(p.finishes_at)[chunk];
    float values[2 * chunk_channels];
#pragma unroll
    for (int i = 0; i < 2 * chunk_channels; ++i) {
        const int channel = i % chunk_channels;
        values[i] =
            fmaf(sums[channel / 2][i / chunk_channels * 2 + i % 2], factors.scales[channel], factors.biases[channel]);
    }
    apply_activation<ActivationSet::inlined>(values, p.activation);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        results[half] = PackedChunk<T>::of(reinterpret_cast<const Chunk<float>*>(values)[half]);
    }
}

struct Tile {
    Pixel first;
    std::uint32_t pixels; ///< Those to compute, in a byte for each row.
    float threshold;      ///< Negative where nothing is compared.
};

/// Computes the unit from the tile's row `top` on. Returns a bit for each row in which the lane stored its pixel.
template <class T, int Sets, int Groups, bool IsPlain>
__device__ __forceinline__ std::uint32_t compute_rows(const Params& p, const Tile& tile, int top) {
    constexpr int pixel_lanes = octets / Sets;
    const ImageSize& size = p.target.size;
    const int lane = threadIdx.x % 32, own_row = top + lane / 2 % Sets * 2;
    const Pixel first{tile.first.image, tile.first.row + top, tile.first.column + lane / 4};
    const std::int32_t number = (first.image * size.height + tile.first.row + own_row) * size.width + first.column;
    const auto address = [&](int half, int chunk) {
        char* pixel = static_cast<char*>(p.target.view.data) +
                      std::uint64_t{std::uint32_t(number + half * size.width)} * p.pixel_bytes;
        return reinterpret_cast<PackedChunk<T>*>(pixel) + chunk;
    };
    bool stores[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        stores[half] = (tile.pixels >> ((own_row + half) * Params::tile_columns + lane / 4) & 1U) != 0;
    }
    const std::int32_t slices = Groups == 1 ? 1 : p.shape.slices;
    std::uint32_t steps[2] = {};
    // All of a pixel is compared before any of it is stored, so the slices before the last are then computed again.
    const bool compares = !(tile.threshold < 0);
    const std::int32_t first_stored = compares ? slices - 1 : 0;
    std::int32_t turn = 0;
#pragma unroll 1
    do {
        const std::int32_t slice = turn < slices ? turn : turn - slices;
        const bool measures = compares && turn < slices;
        const auto chunk = [&](int group) { return (slice * Groups + group) * octets + lane % pixel_lanes; };
        const auto channels = [&](int group) {
            return IsPlain ? chunk_channels : chunk_range(chunk(group), size.channels).count;
        };
        const auto is_wanted = [&](int i) { return stores[i % 2] && chunk(i / 2) * chunk_channels < size.channels; };
        PackedChunk<T> published[Groups][2] = {}, results[Groups][2];
#pragma unroll
        for (int i = 0; i < 2 * Groups; ++i) {
            if (measures && is_wanted(i)) {
                const auto* stored = address(i % 2, chunk(i / 2));
                published[i / 2][i % 2] =
                    IsPlain ? *stored : PackedChunk<T>::load(reinterpret_cast<const T*>(stored), 1, channels(i / 2));
            }
        }
        float sums[Groups][octets][4] = {};
        multiply<Sets, Groups, IsPlain>(p, sums, first, slice);
#pragma unroll
        for (int group = 0; group < Groups; ++group) {
            finish<T>(p, sums[group], chunk(group), results[group]);
        }
        if (measures) {
#pragma unroll
            for (int half = 0; half < 2; ++half) {
#pragma unroll
                for (int group = 0; group < Groups; ++group) {
                    if (is_wanted(2 * group + half)) {
                        steps[half] +=
                            results[group][half].steps_from(published[group][half], channels(group), tile.threshold);
                    }
                }
                const std::uint32_t all = across_lanes<pixel_lanes>(steps[half], [](auto a, auto b) { return a + b; });
                stores[half] &= turn < first_stored || all > ChangeMeter(tile.threshold).limit(size.channels);
            }
        }
#pragma unroll
        for (int i = 0; i < 2 * Groups; ++i) {
            if (turn >= first_stored && is_wanted(i)) {
                auto* stored = address(i % 2, chunk(i / 2));
                IsPlain ? void(*stored = results[i / 2][i % 2])
                        : results[i / 2][i % 2].store(reinterpret_cast<T*>(stored), 1, channels(i / 2));
            }
        }
    } while (++turn < first_stored + slices && __any_sync(all_lanes, stores[0] || stores[1]));
    return ((stores[0] ? 1U : 0) | (stores[1] ? 2U : 0)) << own_row;
}

template <class T, int Sets, int Groups>
__device__ __forceinline__ std::uint32_t compute_unit(const Params& p, const Tile& tile, int top) {
    if (Sets == 1 && (tile.pixels >> top * Params::tile_columns & 0xffffU) == 0) {
        return 0;
    }
    const bool is_plain = std::uint32_t(tap_position(p.window.rows, tile.first.row, 0)) < p.plain_rows &&
                          std::uint32_t(tap_position(p.window.columns, tile.first.column, 0)) < p.plain_columns;
    return is_plain ? compute_rows<T, Sets, Groups, true>(p, tile, top)
                    : compute_rows<T, Sets, Groups, false>(p, tile, top);
}

__device__ __forceinline__ void stage_constants(const Params& p) {
    for (int vector = threadIdx.x; vector * vector_bytes < p.shape.bytes(); vector += Params::threads) {
        constants_at<uint4>(0)[vector] = static_cast<const uint4*>(p.constants)[vector];
    }
}

template <class T, int Sets, int Groups>
__global__ void __launch_bounds__(Params::threads, 3 - Groups) dense_picture_conv(const __grid_constant__ Params p) {
    const ImageSize& size = p.target.size;
    stage_constants(p);
    __syncthreads();
    await_earlier_kernels();
#pragma unroll 1
    for (std::int32_t number = blockIdx.x * warps + __shfl_sync(all_lanes, threadIdx.x / 32, 0); number < p.part_count;
         number += gridDim.x * warps) {
        const Pixel place = p.parts.pixel(number);
        const Pixel first{place.image, place.row * Params::tile_rows, place.column * Params::tile_columns};
        const std::uint32_t pixels = (low_bits(size.width - first.column) & 0xffU) * 0x01010101U &
                                     low_bits((size.height - first.row) * Params::tile_columns);
#pragma unroll 1
        for (int top = 0; top < Params::tile_rows; top += 2 * Sets) {
            compute_unit<T, Sets, Groups>(p, {first, pixels, -1}, top);
        }
    }
}

/// Grows one word of the mask, and clears it in the output's. A quad of lanes has the four words of a stack, and each
/// returns one of its tiles.
__device__ __forceinline__ Tile find_tile(const Params& p, std::int32_t stack) {
    const ImageSize& size = p.target.size;
    const MaskChanges& changes = p.target.changes;
    const int own = threadIdx.x % 4;
    const Pixel place = p.parts.pixel(min(stack, p.part_count - 1));
    const Pixel origin{place.image, place.row * Params::tile_rows + own, place.column * 32};
    Tile tile{{origin.image, origin.row - own, origin.column + own * Params::tile_columns},
              0,
              changes.thresholds[origin.image]};
    std::uint32_t bits = 0;
    if (stack < p.part_count && origin.row < size.height) {
        bits = dirty_bits(changes, origin, min(size.width - origin.column, 32), tile.threshold);
        changes.output[(origin.image * size.height + origin.row) * size.mask_words() + place.column] = 0;
    }
#pragma unroll
    for (int row = 0; row < Params::tile_rows; ++row) {
        tile.pixels |= (__shfl_sync(all_lanes, bits, row, 4) >> 8 * own & 0xffU) << 8 * row;
    }
    const int stack_pixels = across_lanes<4>(__popc(bits), [](int a, int b) { return a + b; });
    if (own == 0) {
        add_recomputed(changes.recomputed, origin.image, stack_pixels);
    }
    return tile;
}

/// Runs of stacks are dealt to the blocks in turn, so that each gets a part of every changed region. A block lists the
/// dirty tiles among its own, and its warps share their units.
template <class T, int Sets, int Groups>
__global__ void __launch_bounds__(Params::threads, 3 - Groups) sparse_picture_conv(const __grid_constant__ Params p) {
    constexpr int rounds = 2, tile_units = 2 / Sets, round_runs = Params::threads / 4 / Params::run_stacks;
    __shared__ Tile tiles[rounds * Params::threads];
    __shared__ int count;
    const ImageSize& size = p.target.size;
    const int lane = threadIdx.x % 32;
    stage_constants(p);
    await_earlier_kernels();
    // The first stack of one of the block's runs.
    const auto start_of = [&](std::int32_t run) {
        return std::int32_t(run * gridDim.x + blockIdx.x) * Params::run_stacks;
    };
#pragma unroll 1
    for (std::int32_t done = 0; start_of(done) < p.part_count; done += rounds * round_runs) {
        __syncthreads();
        if (threadIdx.x == 0) {
            count = 0;
        }
        __syncthreads();
#pragma unroll 1
        for (std::int32_t run = done + threadIdx.x / 4 / Params::run_stacks;
             run < done + rounds * round_runs && __any_sync(all_lanes, start_of(run) < p.part_count);
             run += round_runs) {
            const Tile tile = find_tile(p, start_of(run) + threadIdx.x / 4 % Params::run_stacks);
            if (tile.pixels != 0) {
                tiles[atomicAdd(&count, 1)] = tile;
            }
        }
        __syncthreads();
#pragma unroll 1
        for (int index = __shfl_sync(all_lanes, threadIdx.x / 32, 0); index < count * tile_units; index += warps) {
            const Tile tile = tiles[index / tile_units];
            const std::uint32_t stored_rows = compute_unit<T, Sets, Groups>(p, tile, index % tile_units * 2);
            const int row = lane / Params::tile_columns, column = lane % Params::tile_columns;
            const std::uint32_t theirs = __shfl_sync(all_lanes, stored_rows, column * 4 + row / 2 % Sets * 2);
            const auto marks = static_cast<std::uint8_t>(__ballot_sync(all_lanes, (theirs >> row & 1U) != 0) >> lane);
            if (column == 0 && marks != 0) {
                std::uint32_t* line = p.target.changes.output +
                                      (tile.first.image * size.height + tile.first.row + row) * size.mask_words();
                reinterpret_cast<std::uint8_t*>(line)[tile.first.column / 8] = marks;
            }
        }
    }
}

template <class T, int Sets, int Groups> KernelFunction<Params> kernel_for(bool is_sparse) {
    return is_sparse ? sparse_picture_conv<T, Sets, Groups> : dense_picture_conv<T, Sets, Groups>;
}

} // namespace

KernelFunction<Params> picture_conv_kernel(DType dtype, const Shape& shape, bool is_sparse) {
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        return (shape.sets == 2     ? kernel_for<T, 2, 1>
                : shape.groups == 1 ? kernel_for<T, 1, 1>
                                    : kernel_for<T, 1, 2>)(is_sparse);
    });
}

} // namespace convoy::cuda

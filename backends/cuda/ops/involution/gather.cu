// The forward pass, with a stored or a generated kernel, and the input's gradient.

#include "cuda/ops/involution/generator.cuh"

namespace convoy::cuda {
namespace {

/// Where a tile's weights are, and which pixels have them.
struct TileWeights {
    std::int32_t origin;
    Area area;

    __device__ std::int32_t of_slab(const TileParams& p, std::int32_t slab) const {
        return origin + p.sources.group_slabs.quotient(slab) * p.taps * p.weights.channel_pitch;
    }
};

__device__ __forceinline__ float bias_of(const TileParams& p, std::int32_t slab, int channel) {
    const ChannelRange range = channels_from(p.sources, slab);
    return channel < range.count ? p.bias.at<float>({0, 0, 0}, range.first + channel) : 0;
}

/// A lane's part of a band: 16 sources by 8 results. The band is at most 8 wide, so of the sources k and k + 8 only one
/// has a weight, and a lane reads two weights for its four positions.
struct Band {
    __device__ Band(const TileParams& p, const Strip& strip, const Pass& pass, Interval weighted, std::int32_t origin) {
        const int n = threadIdx.x % 32 / 4;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int k = threadIdx.x % 4 * 2 + half;
            const int i = (k - n) & 7;
            const int column = p.columns.backward ? strip.source + pass.source + (n + i) * p.columns.source_step
                                                  : strip.result + n * p.columns.period.value();
            const bool exists = i < pass.count && weighted.holds_offset(column);
            const int tap = pass.tap + i * p.columns.tap_step;
            offsets[half] = origin + (exists ? column * p.weights.column_pitch + tap * p.weights.channel_pitch : 0);
            const std::uint32_t change = (half == 0 ? 0x10U ^ 0x22U : 0x54U ^ 0x22U) << 8 * half;
            near ^= exists && k >= n ? change : 0;
            far ^= exists && k < n ? change : 0;
        }
    }

    std::int32_t offsets[2];
    /// Selectors for `permuted` of the two weights. Byte 2 is zero.
    std::uint32_t near = 0x2222, far = 0x2222;
};

/// Adds the products of a pass of rows and a band. Each row of sources is loaded once for the strip's four rows.
/// A row without weights borrows another's: its results are dropped, or in the backward pass its sources are zero.
template <class T, bool Backward>
__device__ __forceinline__ void multiply_pass(float (&sums)[strip_rows][4], const TileParams& p, const Tile& tile,
                                              const Strip& rows, const Pass& pass, const Band& band,
                                              std::uint32_t plane, std::int32_t source_column) {
    const Interval source_rows{0, tile.sources.columns.holds_offset(source_column) ? tile.sources.rows.count : 0};
    std::int32_t source_row = rows.source + pass.source;
    const std::uint32_t zeros = plane + vector_or_zeros(p.sources, 0, 0, false);
    const std::uint32_t source_pitch = vector_or_zeros(p.sources, p.rows.source_step, 0, true);
    std::uint32_t address = plane + vector_or_zeros(p.sources, source_row, source_column, true);
    const std::int32_t tap_row_pitch = p.columns.window.taps * p.weights.channel_pitch;
    std::int32_t offsets[2] = {band.offsets[0] + pass.tap * tap_row_pitch, band.offsets[1] + pass.tap * tap_row_pitch};

    std::uint32_t sources[strip_rows][4];
    std::int32_t weight_rows[strip_rows];
    const auto load_next = [&](int slot) {
        ldmatrix_trans(sources[slot], source_rows.holds_offset(source_row) ? address : zeros);
        if (Backward) {
            weight_rows[slot] = (tile.sources.rows.holds_offset(source_row) ? source_row : 0) * p.weights.row_pitch;
        }
        source_row += p.rows.source_step;
        address += source_pitch;
    };
#pragma unroll
    for (int row = 0; row < strip_rows; ++row) {
        weight_rows[row] =
            smaller(rows.result + row * p.rows.period.value(), tile.results.rows.count - 1) * p.weights.row_pitch;
        if (row + 1 < strip_rows) {
            load_next(row);
        }
    }
#pragma unroll 1
    for (int left = pass.count;;) {
#pragma unroll
        for (int turn = 0; turn < strip_rows; ++turn) {
            std::uint32_t weights[strip_rows][2];
            load_next((turn + strip_rows - 1) % strip_rows);
#pragma unroll
            for (int i = 0; i < strip_rows * 2; ++i) {
                weights[i / 2][i % 2] = shared_at<std::uint16_t>(
                    offsets[i % 2] + weight_rows[((Backward ? turn : 0) + i / 2) % strip_rows]);
            }
#pragma unroll
            for (int row = 0; row < strip_rows; ++row) {
                const auto& [low, high] = weights[row];
                mma<T>(sums[row], sources[(turn + row) % strip_rows], prmt(low, high, band.near),
                       prmt(low, high, band.far));
            }
            if (--left == 0) {
                return;
            }
            offsets[0] += p.rows.tap_step * tap_row_pitch;
            offsets[1] += p.rows.tap_step * tap_row_pitch;
        }
    }
}

/// Returns whether this thread's results are all finite. Others may be wrong: the zeros beside a band turn a source's
/// NaN or infinity into a NaN where it does not belong.
template <class T>
__device__ __forceinline__ bool gather_by_mma(const TileParams& p, const Tile& tile, const TileWeights& weights) {
    const int lane = threadIdx.x % 32;
    const int strips = p.slabs * p.rows.strips.value() * p.columns.strips.value();
    float zero_if_finite = 0;
    for (int number = __shfl_sync(all_lanes, threadIdx.x / 32, 0); number < strips; number += blockDim.x / 32) {
        std::int32_t slab = number;
        const Strip columns(p.columns, tile.results.columns, tile.sources.columns, strip_columns, slab);
        const Strip rows(p.rows, tile.results.rows, tile.sources.rows, strip_rows, slab);
        float sums[strip_rows][4] = {};
        if (p.bias.data != nullptr) {
            const float low = bias_of(p, tile.first_slab + slab, lane / 4);
            const float high = bias_of(p, tile.first_slab + slab, lane / 4 + 8);
#pragma unroll
            for (int i = 0; i < strip_rows * 4; ++i) {
                sums[i / 4][i % 4] = i % 4 < 2 ? low : high;
            }
        }
        const std::uint32_t plane =
            shared_address(tile_memory) + p.sources.offset + (slab * 2 + lane / 8 % 2) * p.sources.plane_bytes;
        for (int x = columns.first_pass; x < columns.end_pass; ++x) {
            const Pass& pass = p.columns.passes[x];
            const Band band(p, columns, pass, weights.area.columns, weights.of_slab(p, slab));
            const int column = columns.source + pass.source + (lane / 16 * 8 + lane % 8) * p.columns.source_step;
            for (int y = rows.first_pass; y < rows.end_pass; ++y) {
                p.rows.backward ? multiply_pass<T, true>(sums, p, tile, rows, p.rows.passes[y], band, plane, column)
                                : multiply_pass<T, false>(sums, p, tile, rows, p.rows.passes[y], band, plane, column);
            }
        }
        const int column = columns.result + lane / 4 * p.columns.period.value();
        const int rows_left = column < tile.results.columns.count ? tile.results.rows.count - rows.result : 0;
        const int shared_offset = p.results.offset + slab * 2 * p.results.plane_bytes +
                                  vector_or_zeros(p.results, rows.result, column, true) + lane % 4 * 4;
#pragma unroll
        for (int i = 0; i < strip_rows * 2; ++i) {
            const float* pair = sums[i / 2] + i % 2 * 2;
            zero_if_finite = fused(pair[0], 0, fused(pair[1], 0, zero_if_finite));
            const std::uint32_t channels = movmatrix_trans(cvt_rn_pair<T>(pair[0], pair[1]));
            if (const int row = i / 2 * p.rows.period.value(); row < rows_left) {
                shared_at<std::uint32_t>(shared_offset + i % 2 * p.results.plane_bytes +
                                         vector_or_zeros(p.results, row, 0, true)) = channels;
            }
        }
    }
    return zero_if_finite == 0;
}

/// Its sources count from the tile's first.
__device__ __forceinline__ TapWalk walk_of(const TileAxis& axis, std::int32_t result, Interval sources) {
    TapWalk walk = axis.backward ? backward_walk(axis.window, result) : forward_walk(axis.window, result);
    walk.source -= sources.first;
    return walk;
}

/// A thread takes a slab of a pixel, in exact mode's order.
template <class T>
__device__ __forceinline__ void gather_by_fma(const TileParams& p, const Tile& tile, const TileWeights& weights) {
    const bool backward = p.rows.backward;
    for (int index = threadIdx.x; index < p.slabs * p.results.pixels; index += blockDim.x) {
        std::int32_t slab = index;
        const std::int32_t pixel = p.results.slab_pixels.split(slab);
        std::int32_t row = pixel;
        const std::int32_t column = p.results.columns.split(row);
        if (row >= tile.results.rows.count || column >= tile.results.columns.count) {
            continue;
        }
        float sums[slab_channels] = {};
        if (p.bias.data != nullptr) {
#pragma unroll
            for (int i = 0; i < slab_channels; ++i) {
                sums[i] = bias_of(p, tile.first_slab + slab, i);
            }
        }
        const std::int32_t plane = p.sources.offset + slab * slab_planes<T> * p.sources.plane_bytes;
        const std::int32_t origin = weights.of_slab(p, slab);
        const TapWalk first_x = walk_of(p.columns, tile.results.columns.first + column, tile.sources.columns);
        for (TapWalk y = walk_of(p.rows, tile.results.rows.first + row, tile.sources.rows); y.tap < p.rows.window.taps;
             y.advance()) {
            const std::int32_t weight_row = origin + (backward ? y.source : row) * p.weights.row_pitch +
                                            y.tap * p.columns.window.taps * p.weights.channel_pitch;
            for (TapWalk x = first_x; x.tap < p.columns.window.taps; x.advance()) {
                const bool inside =
                    tile.sources.rows.holds_offset(y.source) && tile.sources.columns.holds_offset(x.source);
                if (backward && !inside) {
                    continue;
                }
                const float weight = widen(shared_at<T>(weight_row + x.tap * p.weights.channel_pitch +
                                                        (backward ? x.source : column) * p.weights.column_pitch));
                float values[slab_channels];
                read_slab<T>(p.sources, plane + vector_or_zeros(p.sources, y.source, x.source, inside), values);
#pragma unroll
                for (int i = 0; i < slab_channels; ++i) {
                    sums[i] = fused(values[i], weight, sums[i]);
                }
            }
        }
#pragma unroll
        for (int part = 0; part < slab_planes<T>; ++part) {
            Vector<T> vector;
#pragma unroll
            for (int i = 0; i < vector_values<T>; ++i) {
                vector.values[i] = narrow<T>(sums[part * vector_values<T> + i]);
            }
            shared_at<uint4>(p.results.offset + (slab * slab_planes<T> + part) * p.results.plane_bytes +
                             pixel * vector_bytes) = bit_cast<uint4>(vector);
        }
    }
}

template <class T, bool Generates>
__global__ void __launch_bounds__(most_tile_threads, Generates ? 3 : 4) gather(const __grid_constant__ TileParams p) {
    const Tile tile(p);
    TileWeights weights{p.weights.offset, p.rows.backward ? tile.sources : tile.results};
    clear_padding(p.sources);
    await_earlier_kernels();
    if (p.sparse.is_sparse() && !has_dirty_pixels(p, tile)) {
        return;
    }

    if constexpr (Generates) {
        move_pixels<T, true>(p.hidden, tile.image, tile.results, 0);
    } else {
        const WeightRuns<T> runs(p, tile, weights.area);
        runs.start_loading();
        weights.origin = runs.origin();
    }
    move_pixels<T, true>(p.sources, tile.image, tile.sources, tile.first_slab);
    await_tile();

    if constexpr (Generates) {
        const std::int32_t group_block = p.groups > 1 ? tile.slab_block : tile.first_group;
        if (!p.on_tensor_cores) {
            generate_by_fma<T>(p, group_block);
        } else if constexpr (has_mma<T>) {
            generate_by_mma<T>(p, group_block);
        }
        __syncthreads();
    }
    bool done = false;
    if constexpr (has_mma<T>) {
        done = p.on_tensor_cores && __syncthreads_and(gather_by_mma<T>(p, tile, weights));
    }
    if (!done) {
        gather_by_fma<T>(p, tile, weights);
        __syncthreads();
    }
    p.sparse.is_sparse() ? publish_pixels<T>(p, tile)
                         : move_pixels<T, false>(p.results, tile.image, tile.results, tile.first_slab);
}

} // namespace

KernelFunction<TileParams> gather_kernel(bool generates, DType dtype) {
    return with_kernel_type(
        dtype, [&](auto type) { return generates ? gather<decltype(type), true> : gather<decltype(type), false>; });
}

} // namespace convoy::cuda

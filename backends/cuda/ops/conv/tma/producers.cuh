#pragma once

#include "cuda/ops/conv/tma/ring.cuh"

namespace convoy::cuda {

inline constexpr int gather_threads = 128;

/// For one thread.
__device__ __forceinline__ void request_step(const RingCursor& cursor, const char* weights, std::uint32_t bytes) {
    cp_async_bulk(cursor.address(), weights, bytes, cursor.filled());
}

__device__ __forceinline__ const char* weights_of(const TmaConvParams& p, const TileWork::Tile& tile) {
    return p.weights +
           std::int64_t{tile.filter_tile} * p.tiling.steps * (p.tiling.weights.stage_vectors * vector_bytes);
}

/// For one warp.
__device__ __forceinline__ void request_weights(const TmaConvParams& p, const TileWork& work, RingCursor cursor) {
    const TmaTiling& tiling = p.tiling;
    const std::int32_t bytes = tiling.weights.stage_vectors * vector_bytes;
    if (!elect_sync()) {
        return;
    }
    for (std::int32_t index = blockIdx.x; index < work.tiles; index += gridDim.x) {
        const char* weights = weights_of(p, work.tile(tiling, index));
        repeat(tiling.steps, [&] {
            cursor.await_emptied();
            request_step(cursor, weights, bytes);
            weights += bytes;
            cursor.advance();
        });
        if (tiling.keeps_weights) {
            return;
        }
    }
}

/// Goes through one source in the order of the depth: a window's columns, then its rows, then the channels.
struct DepthWalk {
    std::int32_t column = 0, row = 0, channel = 0;

    /// Taps count in `column_step` and `row_step`, and end at `columns` and `rows`.
    __device__ __forceinline__ void advance(int column_step, int columns, int row_step, int rows) {
        column += column_step;
        row += column == columns ? row_step : 0;
        column = column == columns ? 0 : column;
        channel += row == rows ? step_channels : 0;
        row = row == rows ? 0 : row;
    }
};

/// For one warp. The maps take care of the stride, the padding and the channels that a source lacks.
__device__ __forceinline__ void request_pixels(const TmaConvParams& p, const TileWork& work, RingCursor cursor) {
    const TmaTiling& tiling = p.tiling;
    const WindowAxis& down = p.window.rows;
    const WindowAxis& across = p.window.columns;
    const int column_step = held(tiling.walk.shared_taps * across.dilation),
              columns = held(across.taps * across.dilation);
    const int rows = held(down.taps * down.dilation), bytes = held(tiling.walk.load_positions * tiling.pixel_bytes);
    const int step_loads = held(tiling.walk.step_loads);
    if (!elect_sync()) {
        return;
    }
    await_earlier_kernels();
    for (std::int32_t index = blockIdx.x; index < work.tiles; index += gridDim.x) {
        std::int32_t image = work.tile(tiling, index).first_position;
        const std::int32_t x = tap_position(across, tiling.walk.row_positions.split(image), 0);
        const std::int32_t y = tap_position(down, p.target.numbering.height.split(image), 0);
#pragma unroll 1
        for (int source = 0; source < p.source_count; ++source) {
            DepthWalk at;
            repeat(divide_up(p.sources[source].channels, step_channels) * step_loads, [&] {
                cursor.await_emptied();
                mbarrier_arrive_expect_tx(cursor.filled(), bytes);
                cp_async_bulk_tensor_im2col(cursor.address(), &p.maps[source], cursor.filled(), at.channel,
                                            {image, y, x}, at.row, at.column);
                cursor.advance();
                at.advance(column_step, columns, down.dilation, rows);
            });
        }
    }
}

/// The window of an output pixel.
struct alignas(8) GatheredWindow {
    std::uint32_t origin; ///< The number of its first pixel. It may wrap when that lies in the padding.
    std::uint32_t inside; ///< A bit for each row of taps, and from bit `tma_max_taps` on for each column.

    __device__ __forceinline__ static GatheredWindow of(const Window& window, const TmaSource& source, Pixel pixel) {
        const auto taps_inside = [](const WindowAxis& axis, std::int32_t output) {
            std::uint32_t bits = 0;
#pragma unroll 1
            for (int tap = 0; tap < axis.taps; ++tap) {
                bits |= std::uint32_t{is_inside(axis, tap_position(axis, output, tap))} << tap;
            }
            return bits;
        };
        // A factor of 1 keeps a negative position as it is.
        const std::int32_t row = source.row_repeats.quotient(tap_position(window.rows, pixel.row, 0));
        const std::int32_t column = source.column_repeats.quotient(tap_position(window.columns, pixel.column, 0));
        return {(std::uint32_t(pixel.image) * source.height + row) * source.width + column,
                taps_inside(window.rows, pixel.row) | taps_inside(window.columns, pixel.column) << tma_max_taps};
    }
};

/// A thread's part of each stage: the same vector of every few rows, laid out as the TMA unit would.
class GatheredRows {
public:
    __device__ __forceinline__ GatheredRows(const TmaTiling& tiling, const GatheredWindow* windows, int thread) {
        const int vectors = tiling.pixel_bytes / vector_bytes;
        vector_ = thread & (vectors - 1);
        pass_rows_ = held(gather_threads / vectors);
        windows_ = windows + thread / vectors;
        offset_ = (thread ^ (thread / 8 & (vectors - 1))) * vector_bytes;
    }

    __device__ __forceinline__ int vector() const { return vector_; }
    /// The passes that cover a tile's first rows.
    __device__ __forceinline__ int passes(int rows) const { return divide_up(rows, pass_rows_); }

    /// Calls `copy(target, the window)` for each pass.
    template <int Together, class Copy>
    __device__ __forceinline__ void for_each(std::uint32_t stage, int passes, Copy copy) const {
        constexpr int pass_bytes = gather_threads * vector_bytes;
        const GatheredWindow* next = windows_;
        std::uint32_t target = stage + offset_;
        repeat(passes / Together, [&] {
            GatheredWindow ahead[Together];
#pragma unroll
            for (int i = 0; i < Together; ++i, next += pass_rows_) {
                ahead[i] = *next;
            }
#pragma unroll
            for (int i = 0; i < Together; ++i, target += pass_bytes) {
                copy(target, ahead[i]);
            }
        });
    }

private:
    const GatheredWindow* windows_;
    int vector_, pass_rows_, offset_;
};

/// For a warpgroup, whose first warp also requests the weights.
__device__ __forceinline__ void gather_pixels(const TmaConvParams& p, const TileWork& work, RingCursor cursor,
                                              RingCursor weights_cursor, bool is_first_warp) {
    __shared__ GatheredWindow windows[tma_max_tile_pixels];
    const auto sync_gatherers = [] { bar_sync<gather_threads>(1); };
    const TmaTiling& tiling = p.tiling;
    const WindowAxis& down = p.window.rows;
    const WindowAxis& across = p.window.columns;
    const int thread = threadIdx.x % gather_threads;
    const GatheredRows rows(tiling, windows, thread);
    const int passes = rows.passes(tiling.tile_pixels);
    const std::int32_t weight_bytes = tiling.weights.stage_vectors * vector_bytes;
    await_earlier_kernels();
    for (std::int32_t index = blockIdx.x; index < work.tiles; index += gridDim.x) {
        const TileWork::Tile tile = work.tile(tiling, index);
        const char* weights = weights_of(p, tile);
        const bool requests_weights = is_first_warp && (!tiling.keeps_weights || index == blockIdx.x);
#pragma unroll 1
        for (int source = 0; source < p.source_count; ++source) {
            if (p.sources[source].changes_size) {
                sync_gatherers();
#pragma unroll 1
                for (int row = thread; row < tiling.tile_pixels; row += gather_threads) {
                    const std::int32_t position = tile.first_position + row;
                    windows[row] = position < work.positions
                                       ? GatheredWindow::of(p.window, p.sources[source], p.target.pixel(position))
                                       : GatheredWindow{};
                }
                sync_gatherers();
            }
            const char* data = p.sources[source].rows.data + rows.vector() * vector_bytes;
            const std::int32_t pixel_bytes = held(p.sources[source].rows.pixel_bytes);
            const std::int32_t all_channels = held(p.sources[source].channels),
                               channels = all_channels - rows.vector() * 8;
            const bool is_plain = held(is_aligned(data) && passes % 4 == 0);
            DepthWalk at;
            repeat(divide_up(p.sources[source].channels, step_channels) * down.taps * across.taps, [&] {
                if (requests_weights) {
                    weights_cursor.await_emptied();
                    if (elect_sync()) {
                        request_step(weights_cursor, weights, weight_bytes);
                    }
                    weights += weight_bytes;
                    weights_cursor.advance();
                }
                const std::uint32_t shift =
                    std::uint32_t(at.row * down.dilation) * across.input + at.column * across.dilation;
                const std::uint32_t tap = 1U << at.row | 1U << tma_max_taps << at.column;
                const int bytes = min(channels - at.channel, 8) * 2;
                const auto has = [&](GatheredWindow window) { return (~window.inside & tap) == 0 && bytes > 0; };
                const auto address = [&](GatheredWindow window) {
                    return advanced(data + at.channel * 2, window.origin + shift, pixel_bytes);
                };
                cursor.await_emptied();
                if (is_plain && (at.channel + step_channels <= all_channels || all_channels % 8 == 0)) {
                    rows.for_each<4>(cursor.address(), passes, [&](std::uint32_t target, GatheredWindow window) {
                        cp_async_cg_or_zeros(target, address(window), has(window));
                    });
                    cp_async_mbarrier_arrive(cursor.filled());
                } else if (is_aligned(data)) {
                    const auto copy = [&](std::uint32_t target, GatheredWindow window) {
                        cp_async_cg(target, address(window), has(window) ? bytes : 0);
                    };
                    is_plain ? rows.for_each<4>(cursor.address(), passes, copy)
                             : rows.for_each<1>(cursor.address(), passes, copy);
                    cp_async_mbarrier_arrive(cursor.filled());
                } else {
                    rows.for_each<1>(cursor.address(), passes, [&](std::uint32_t target, GatheredWindow window) {
                        copy_unaligned(target, address(window), has(window) ? bytes : 0);
                    });
                    mbarrier_arrive_if(1, cursor.filled());
                }
                cursor.advance();
                at.advance(1, across.taps, 1, down.taps);
            });
        }
    }
    cp_async_wait_all();
}

} // namespace convoy::cuda

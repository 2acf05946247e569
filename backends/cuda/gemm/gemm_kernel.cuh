#pragma once

// An engine has `Storage`, `filters`, `resident_blocks`, `is_asynchronous` and
//   start(biases)                      sets the sums from a tile's biases, or to zero for null
//   publish_stage()                    called by each thread between its writes to a stage and the barrier
//   multiply(pixels, weights, pieces)  adds a stage, of which only the first `pieces` are not zero
//   await()                            waits for that, if it is asynchronous
//   store(sums)                        writes the tile to shared memory
// A loader has `Sources`, `stages`, `resident_blocks` and
//   a constructor from the sources, the tile's rows and its first piece
//   load(stage)                        fills the pixels' side of the next step

#include "cuda/gemm/gemm_params.hpp"
#include "cuda/gemm/shared_memory.cuh"

namespace convoy::cuda {

/// A row of a tile. Its image is negative when the row is unused.
struct alignas(16) TileRow {
    Pixel pixel;
    int publishes;
};

/// A thread loads one piece of every 32nd row.
inline constexpr int rows_per_pass = gemm_threads / step_pieces;
inline constexpr int rows_per_thread = tile_pixels / rows_per_pass;

template <class T>
constexpr DType dtype_of = std::is_same_v<T, Float16>    ? DType::float16
                           : std::is_same_v<T, BFloat16> ? DType::bfloat16
                                                         : DType::float32;

/// Calls `action(row, chunk's sums, range)` for this thread's share of the tile.
template <int Filters, class Action>
__device__ __forceinline__ void for_each_chunk(const TileRow* rows, float* sums, int filters, bool planar,
                                               Action action) {
    constexpr int chunks = Filters / chunk_channels;
#pragma unroll 1
    for (int item = threadIdx.x; item < tile_pixels * chunks; item += gemm_threads) {
        const int row = planar ? item % tile_pixels : item / chunks;
        const ChannelRange range = chunk_range(planar ? item / tile_pixels : item % chunks, filters);
        if (range.count > 0 && rows[row].pixel.image >= 0) {
            action(row, *reinterpret_cast<StoredChunk<float>*>(sums + row * sums_pitch(Filters) + range.first), range);
        }
    }
}

/// The view from channel `first` on, with its type known to the compiler.
template <class T> __device__ __forceinline__ ImageView channels_from(ImageView view, std::int32_t first) {
    view.dtype = dtype_of<T>;
    view.data = view.data != nullptr ? static_cast<T*>(view.data) + first * view.channel_stride : nullptr;
    view.aligned = view.aligned && first * sizeof(T) % piece_bytes == 0;
    return view;
}

template <int Filters>
__device__ __forceinline__ void store_plain_sums(const GemmParams& p, const TileRow* rows, float* sums, int split,
                                                 std::int32_t first_filter, int filters) {
    const ImageSize& size = p.tiles.target.size;
    const std::int64_t stride = p.padded_channels;
    const ImageView all{p.sums + split * size.pixels() * stride,
                        stride * size.width * size.height,
                        1,
                        stride * size.width,
                        stride,
                        DType::float32,
                        true};
    const ImageView view = channels_from<float>(all, first_filter);
    for_each_chunk<Filters>(rows, sums, filters, false, [&](int row, StoredChunk<float> chunk, ChannelRange range) {
        store_chunk(view, rows[row].pixel, range, bit_cast<Chunk<float>>(chunk));
    });
}

/// A sparse run publishes all of the tile's filters for a pixel, or none.
template <class T, int Filters>
__device__ __forceinline__ void finish_tile(const GemmParams& p, TileRow* rows, float* sums, std::int32_t first_filter,
                                            int filters) {
    const PixelTarget& target = p.tiles.target;
    const ImageView output = channels_from<T>(target.view, first_filter);
    const ConvEpilogue epilogue{p.epilogue.activation, channels_from<T>(p.epilogue.residual, first_filter),
                                p.epilogue.residual_activation};
    for_each_chunk<Filters>(rows, sums, filters, target.is_planar(),
                            [&](int row, StoredChunk<float>& stored, ChannelRange range) {
                                const Pixel pixel = rows[row].pixel;
                                auto values = bit_cast<Chunk<float>>(StoredChunk<float>(stored));
                                epilogue.apply(values, pixel, range);
                                if (!target.is_sparse()) {
                                    store_chunk(output, pixel, range, values);
                                    return;
                                }
                                stored = bit_cast<StoredChunk<float>>(values);
                                const float threshold = target.thresholds[pixel.image];
                                if (threshold < 0 || chunk_moved(output, pixel, range, values, threshold)) {
                                    atomicOr(&rows[row].publishes, 1);
                                }
                            });
    if (!target.is_sparse()) {
        return;
    }
    __syncthreads();
    for_each_chunk<Filters>(rows, sums, filters, target.is_planar(),
                            [&](int row, StoredChunk<float> stored, ChannelRange range) {
                                if (rows[row].publishes != 0) {
                                    store_chunk(output, rows[row].pixel, range, bit_cast<Chunk<float>>(stored));
                                }
                            });
    if (threadIdx.x < tile_pixels && rows[threadIdx.x].publishes != 0) {
        target.mark(rows[threadIdx.x].pixel);
    }
}

template <class Engine, class Loader>
__device__ __forceinline__ void multiply_steps(Engine& engine, Loader& loader, char* stages, const char* weights,
                                               int steps, int last_step_pieces) {
    constexpr int stage_count = copies_are_asynchronous ? Loader::stages : 2;
    constexpr int pixels_bytes = tile_pixels * step_bytes;
    constexpr int weights_bytes = Engine::filters * step_bytes;
    weights += threadIdx.x * piece_bytes;
    const auto load = [&](int step, int stage) {
        if (step < steps) {
            const std::uint32_t target = shared_address(stages) + stage * stage_bytes(Engine::filters);
#pragma unroll
            for (int offset = 0; offset < weights_bytes; offset += gemm_threads * piece_bytes) {
                if (offset + (gemm_threads - 1) * piece_bytes < weights_bytes ||
                    offset + threadIdx.x * piece_bytes < weights_bytes) {
                    copy_once(target + pixels_bytes + offset + threadIdx.x * piece_bytes, weights + offset);
                }
            }
            weights += weights_bytes;
            loader.load(target);
        }
        end_copy_group();
    };

#pragma unroll 1
    for (int step = 0; step < stage_count - 1; ++step) {
        load(step, step);
    }
#pragma unroll 1
    for (int step = 0, stage = 0, free_stage = stage_count - 1; step < steps; ++step) {
        await_copy_groups<stage_count - 2>();
        Engine::publish_stage();
        __syncthreads();
        const char* pixels = stages + stage * stage_bytes(Engine::filters);
        if constexpr (!Engine::is_asynchronous) {
            load(step + stage_count - 1, free_stage);
        }
        engine.multiply(pixels, pixels + pixels_bytes, step + 1 < steps ? step_pieces : last_step_pieces);
        if constexpr (Engine::is_asynchronous) {
            load(step + stage_count - 1, free_stage);
            engine.await();
        }
        free_stage = stage;
        stage = stage + 1 < stage_count ? stage + 1 : 0;
    }
}

template <class Engine, class Loader>
__global__ void __launch_bounds__(gemm_threads, smaller(Engine::resident_blocks, Loader::resident_blocks))
    gemm_kernel(const __grid_constant__ GemmParamsWith<typename Loader::Sources> params) {
    constexpr int tile_filters = Engine::filters;
    extern __shared__ __align__(1024) char stages[];
    __shared__ TileRow rows[tile_pixels];
    const GemmParams& p = params.gemm;
    await_earlier_kernels();

    const std::int32_t count = p.tiles.target.count();
    const std::int32_t tiles = p.tiles.count(count);
    for (std::int32_t block = blockIdx.x;; block += gridDim.x) {
        std::int32_t tile = block;
        const int filter_tile = p.filter_tiles.split(tile);
        const int group = p.groups.split(tile);
        const int split = p.splits.split(tile);
        if (tile >= tiles) {
            return;
        }
        __syncthreads();
        if (threadIdx.x < tile_pixels) {
            rows[threadIdx.x] = {p.tiles.pixel(tile, threadIdx.x, count), 0};
        }
        const std::int64_t filter_block = group * p.filter_tiles.value() + filter_tile;
        Engine engine;
        engine.start(split == 0 ? p.biases + filter_block * tile_filters : nullptr);
        __syncthreads();

        const int first_step = split * p.split_steps;
        const int steps = min(p.split_steps, p.steps - first_step);
        Loader loader(params.sources, rows, p.pieces + (std::int64_t{group} * p.steps + first_step) * step_pieces);
        multiply_steps(engine, loader, stages,
                       p.weights + (filter_block * p.steps + first_step) * (tile_filters * step_bytes), steps,
                       first_step + steps == p.steps ? p.last_step_pieces : step_pieces);

        __syncthreads();
        auto* sums = reinterpret_cast<float*>(stages);
        engine.store(sums);
        __syncthreads();
        const std::int32_t first_filter = group * p.group_filters + filter_tile * tile_filters;
        const int filters = min(tile_filters, p.group_filters - filter_tile * tile_filters);
        if (p.sums != nullptr) {
            store_plain_sums<tile_filters>(p, rows, sums, split, first_filter, filters);
        } else {
            finish_tile<typename Engine::Storage, tile_filters>(p, rows, sums, first_filter, filters);
        }
    }
}

template <template <class, int> class Engine, class T, class Loader, int... Filters> GemmKernels gemm_kernels() {
    return {{{reinterpret_cast<const void*>(gemm_kernel<Engine<T, Filters>, Loader>), Filters}...}, Loader::stages};
}

} // namespace convoy::cuda

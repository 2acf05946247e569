#pragma once

// An MMA policy has `Storage`, `filters`, `resident_blocks`, `is_asynchronous` and
//   start(biases)                      sets the sums from a tile's biases, or to zero for null
//   publish_stage(pixels, rows)        called by each thread between its writes to a stage and the barrier
//   multiply(pixels, weights, vectors) adds a stage, of which only the first `vectors` are not zero
//   await()                            waits for that, if it is asynchronous
//   store(sums)                        writes the tile to shared memory
// A loader has `Sources`, `stages`, `resident_blocks` and
//   a constructor from the sources, the tile's rows, its first vector and its count of steps
//   load(stage)                        fills the pixels' side of the next step
// A pipeline takes an MMA policy through a tile's steps: `Staged<Loader>`, or the one in conv_patch_hopper.cu.

#include "cuda/arch/barriers.cuh"
#include "cuda/arch/shared_memory.cuh"
#include "cuda/epilogue/epilogue.cuh"

namespace convoy::cuda {

/// A row of a tile. Its image is negative when the row is unused.
struct alignas(16) TileRow {
    Pixel pixel;
    std::uint32_t steps; ///< How far the tile's filters moved.
};

/// A block's part of the depth.
struct TileSteps {
    const DepthVector* vectors;
    const char* weights;
    int count, last_step_vectors;
};

/// A barrier for the `gemm_threads` that compute. A pipeline may have a warp beyond them.
__device__ __forceinline__ void sync_workers() { bar_sync<gemm_threads>(1); }

/// A thread loads one vector of every 32nd row.
inline constexpr int rows_per_pass = gemm_threads / step_vectors;
inline constexpr int rows_per_thread = tile_pixels / rows_per_pass;

/// Each step's pixels and weights pass through a ring of stages in shared memory.
template <class Loader> struct Staged {
    using Sources = typename Loader::Sources;
    static constexpr int stages = Loader::stages;
    static constexpr int threads = gemm_threads;
    static constexpr int resident_blocks = Loader::resident_blocks;

    template <class MmaPolicy>
    __device__ __forceinline__ static void run(MmaPolicy& policy, const Sources& sources, const TileRow* rows,
                                               char* shared, const TileSteps& steps) {
        constexpr int stage_count = copies_are_asynchronous ? stages : 2;
        constexpr int pixels_bytes = tile_pixels * step_bytes;
        constexpr int weights_bytes = MmaPolicy::filters * step_bytes;
        Loader loader(sources, rows, steps.vectors, steps.count);
        const char* weights = steps.weights + threadIdx.x * vector_bytes;
        const auto load = [&](int step, int stage) {
            if (step < steps.count) {
                const std::uint32_t target = shared_address(shared) + stage * stage_bytes(MmaPolicy::filters);
#pragma unroll
                for (int offset = 0; offset < weights_bytes; offset += gemm_threads * vector_bytes) {
                    if (offset + (gemm_threads - 1) * vector_bytes < weights_bytes ||
                        offset + threadIdx.x * vector_bytes < weights_bytes) {
                        cp_async_cg(target + pixels_bytes + offset + threadIdx.x * vector_bytes, weights + offset);
                    }
                }
                weights += weights_bytes;
                loader.load(target);
            }
            cp_async_commit_group();
        };

#pragma unroll 1
        for (int step = 0; step < stage_count - 1; ++step) {
            load(step, step);
        }
#pragma unroll 1
        for (int step = 0, stage = 0, free_stage = stage_count - 1; step < steps.count; ++step) {
            cp_async_wait_group<stage_count - 2>();
            const char* pixels = shared + stage * stage_bytes(MmaPolicy::filters);
            MmaPolicy::publish_stage(shared_address(pixels), tile_pixels);
            __syncthreads();
            if constexpr (!MmaPolicy::is_asynchronous) {
                load(step + stage_count - 1, free_stage);
            }
            policy.multiply(pixels, pixels + pixels_bytes,
                            step + 1 < steps.count ? step_vectors : steps.last_step_vectors);
            if constexpr (MmaPolicy::is_asynchronous) {
                load(step + stage_count - 1, free_stage);
                policy.await();
            }
            free_stage = stage;
            stage = stage + 1 < stage_count ? stage + 1 : 0;
        }
    }
};

/// A tile of sums in shared memory, on its way out.
template <class T, int Filters> struct TileOutput {
    const GemmParams& p;
    TileRow* rows;
    const PixelAddresses* addresses;
    float* sums;
    std::int32_t first_filter;
    int filters;

    /// Calls `action(row, the chunk's sums, its first channel, its count)` for this thread's part of the tile.
    template <class Action> __device__ __forceinline__ void for_each_chunk(bool planar, Action action) const {
        constexpr int chunks = Filters / chunk_channels;
#pragma unroll 1
        for (unsigned item = threadIdx.x; item < tile_pixels * chunks; item += gemm_threads) {
            const int row = planar ? item % tile_pixels : item / chunks;
            const ChannelRange range = chunk_range(planar ? item / tile_pixels : item % chunks, filters);
            if (range.count > 0 && addresses[row].output != nullptr) {
                action(row, *reinterpret_cast<PackedChunk<float>*>(sums + row * sums_pitch(Filters) + range.first),
                       first_filter + range.first, range.count);
            }
        }
    }

    /// The addresses are those of the plain sums.
    __device__ __forceinline__ void store_plain() const {
        for_each_chunk(false, [&](int row, PackedChunk<float> chunk, std::int32_t first, int count) {
            chunk.store(reinterpret_cast<float*>(addresses[row].output) + first, 1, count);
        });
    }

    __device__ __forceinline__ bool publishes(const TileRow& row) const {
        const PixelTarget& target = p.tiles.target;
        return row.steps > 0 &&
               row.steps > ChangeMeter(target.thresholds[row.pixel.image]).limit(filters, target.size.channels);
    }

    /// A sparse run publishes all of the tile's filters for a pixel, or none.
    __device__ __forceinline__ void finish() const {
        const PixelTarget& target = p.tiles.target;
        for_each_chunk(target.is_planar(), [&](int row, PackedChunk<float>& chunk, std::int32_t first, int count) {
            const OutputChunk<T> output(p, addresses[row], first, count);
            const PackedChunk<T> values = output.finish(PackedChunk<float>(chunk).widened());
            if (!target.is_sparse()) {
                output.store(values);
                return;
            }
            reinterpret_cast<PackedChunk<T>&>(chunk) = values;
            const float threshold = target.thresholds[rows[row].pixel.image];
            atomicAdd(&rows[row].steps, threshold < 0 ? ChangeMeter::most_steps
                                                      : values.steps_from(output.published(), count, threshold));
        });
        if (!target.is_sparse()) {
            return;
        }
        sync_workers();
        for_each_chunk(target.is_planar(), [&](int row, PackedChunk<float>& chunk, std::int32_t first, int count) {
            if (publishes(rows[row])) {
                OutputChunk<T>(p, addresses[row], first, count)
                    .store(PackedChunk<T>(reinterpret_cast<PackedChunk<T>&>(chunk)));
            }
        });
        if (threadIdx.x < tile_pixels && publishes(rows[threadIdx.x])) {
            target.mark(rows[threadIdx.x].pixel);
        }
    }
};

__device__ __forceinline__ PixelAddresses plain_sums_of(const GemmParams& p, int split, Pixel pixel) {
    const PixelTarget& target = p.tiles.target;
    float* sums = p.sums + (split * target.size.pixels() + target.numbering.number(pixel)) * p.padded_channels;
    return {pixel.image >= 0 ? reinterpret_cast<char*>(sums) : nullptr};
}

template <class MmaPolicy, class Pipeline>
__global__ void __launch_bounds__(Pipeline::threads, smaller(MmaPolicy::resident_blocks, Pipeline::resident_blocks))
    gemm_kernel(const __grid_constant__ GemmParamsWith<typename Pipeline::Sources> params) {
    using T = typename MmaPolicy::Storage;
    constexpr int tile_filters = MmaPolicy::filters;
    extern __shared__ __align__(1024) char stages[];
    __shared__ TileRow rows[tile_pixels];
    __shared__ PixelAddresses addresses[tile_pixels];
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
        const std::int64_t filter_block = group * p.filter_tiles.value() + filter_tile;
        const int first_step = split * p.split_steps;
        const TileSteps steps{p.vectors + (std::int64_t{group} * p.steps + first_step) * step_vectors,
                              p.weights + (filter_block * p.steps + first_step) * (tile_filters * step_bytes),
                              min(p.split_steps, p.steps - first_step),
                              first_step + p.split_steps >= p.steps ? p.last_step_vectors : step_vectors};
        if constexpr (Pipeline::threads > gemm_threads) {
            if (Pipeline::template feeds<tile_filters>(stages, steps)) {
                return;
            }
        }
        MmaPolicy policy;
        policy.start(split == 0 ? p.biases + filter_block * tile_filters : nullptr);
        sync_workers();
        const int row = threadIdx.x % tile_pixels;
        const Pixel pixel = p.tiles.pixel(tile, row, count);
        if (threadIdx.x < tile_pixels) {
            rows[row] = {pixel, 0};
        } else {
            addresses[row] = p.sums != nullptr ? plain_sums_of(p, split, pixel) : PixelAddresses::of<T>(p, pixel);
        }
        sync_workers();

        Pipeline::run(policy, params.sources, rows, stages, steps);

        sync_workers();
        auto* sums = reinterpret_cast<float*>(stages);
        policy.store(sums);
        sync_workers();
        const TileOutput<T, tile_filters> output{p,
                                                 rows,
                                                 addresses,
                                                 sums,
                                                 group * p.group_filters + filter_tile * tile_filters,
                                                 min(tile_filters, p.group_filters - filter_tile * tile_filters)};
        p.sums != nullptr ? output.store_plain() : output.finish();
        if (Pipeline::threads > gemm_threads || !p.tiles.target.is_sparse()) {
            return; // A dense run has a block for each tile.
        }
    }
}

template <template <class, int> class MmaPolicy, class T, class Pipeline, int... Filters> GemmKernels gemm_kernels() {
    return {{{reinterpret_cast<const void*>(gemm_kernel<MmaPolicy<T, Filters>, Pipeline>), Filters}...},
            Pipeline::stages,
            Pipeline::threads};
}

inline GemmKernels of_type(DType dtype, GemmKernels float16, GemmKernels bfloat16, GemmKernels float32) {
    require_kernel_type(dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float32, dtype);
    return dtype == DType::float16 ? float16 : dtype == DType::bfloat16 ? bfloat16 : float32;
}

} // namespace convoy::cuda

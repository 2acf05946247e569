// Dense convolution at stride 1. A patch of pixels and its halo enter shared memory once for each step's worth of
// channels, and each tap is then just another start address for wgmma. A warp of its own has the TMA unit bring the
// weights.

#include "cuda/arch/tma.cuh"
#include "cuda/arch/warpgroup_mma.cuh"
#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/gemm_kernel.cuh"

namespace convoy::cuda {
namespace {

static_assert(PixelTiles::patch_width == 8, "wgmma reads rows in eights, which must be adjacent pixels");

/// A position in a ring of stages for the weights.
template <int Filters> struct WeightRing {
    static constexpr int stages = patch_weight_stages(Filters);
    static constexpr int bytes = Filters * step_bytes;

    __device__ static StageBarriers* barriers() {
        __shared__ StageBarriers all[stages];
        return all;
    }
    __device__ std::uint32_t filled() const { return shared_address(barriers()) + stage * 16; }
    __device__ std::uint32_t emptied() const { return filled() + 8; }

    __device__ void advance() {
        if (++stage == stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    std::uint32_t stage = 0, parity = 0;
};

struct PatchPipeline {
    using Sources = ConvSources;
    static constexpr int stages = 2;
    static constexpr int threads = gemm_threads + 32;
    static constexpr int resident_blocks = 2;

    /// Sets up the ring. In the last warp it then requests each step's weights as a stage falls free, and returns true.
    template <int Filters> __device__ __forceinline__ static bool feeds(char* shared, const TileSteps& steps) {
        using Ring = WeightRing<Filters>;
        if (threadIdx.x < Ring::stages) {
            Ring::barriers()[threadIdx.x].start(1, gemm_threads / 32);
        }
        __syncthreads();
        Ring ring;
#pragma unroll 1
        for (int step = 0; threadIdx.x == gemm_threads && step < steps.count; ++step, ring.advance()) {
            if (step >= Ring::stages) {
                mbarrier_wait(ring.emptied(), ring.parity ^ 1);
            }
            cp_async_bulk(shared_address(shared) + ring.stage * Ring::bytes, advanced(steps.weights, step, Ring::bytes),
                          Ring::bytes, ring.filled());
        }
        return threadIdx.x >= gemm_threads;
    }

    __device__ __forceinline__ static void load_halo(const ConvSources& sources, int pixels,
                                                     const std::int32_t* numbers, const DepthVector* vectors,
                                                     std::uint32_t halo) {
        const DepthVector vector = vectors[threadIdx.x % step_vectors];
        const PixelRows image = sources.images[vector.source];
        const char* first = image.data + vector.channel_bytes;
        const auto for_each_pixel = [&](auto copy) {
            std::uint32_t target = halo + vector_offset(threadIdx.x / step_vectors, threadIdx.x % step_vectors);
#pragma unroll 1
            for (int pixel = threadIdx.x / step_vectors; pixel < pixels;
                 pixel += rows_per_pass, target += rows_per_pass * step_bytes) {
                copy(target, advanced(first, numbers[pixel], image.pixel_bytes),
                     numbers[pixel] >= 0 ? vector.bytes : 0);
            }
        };
        if (is_aligned(first)) {
            for_each_pixel([](std::uint32_t to, const char* from, int bytes) { cp_async_cg(to, from, bytes); });
        } else {
            for_each_pixel([](std::uint32_t to, const char* from, int bytes) { copy_unaligned(to, from, bytes); });
        }
        cp_async_commit_group();
    }

    template <class MmaPolicy>
    __device__ __forceinline__ static void run(MmaPolicy& policy, const ConvSources& sources, const TileRow* rows,
                                               char* shared, const TileSteps& steps) {
        using Ring = WeightRing<MmaPolicy::filters>;
        __shared__ std::int32_t numbers[Halo::max_pixels];
        const WindowAxis& down = sources.window.rows;
        const WindowAxis& across = sources.window.columns;
        const Halo halo = Halo::of(sources.window);
        const Pixel corner = rows[0].pixel;
        const std::int32_t row = tap_position(down, corner.row, 0) + threadIdx.x / halo.width;
        const std::int32_t column = tap_position(across, corner.column, 0) + threadIdx.x % halo.width;
        numbers[threadIdx.x] = is_inside(down, row) && is_inside(across, column)
                                   ? (corner.image * down.input + row) * across.input + column
                                   : -1;
        sync_workers();

        const std::uint32_t halos = shared_address(shared) + Ring::stages * Ring::bytes;
        const int taps = down.taps * across.taps;
        Ring ring;
        const auto multiply_taps = [&](auto vectors, std::uint32_t pixels) {
            std::uint32_t last_stage = 0;
            const auto release_last = [&] {
                if (last_stage != 0 && threadIdx.x % 32 == 0) {
                    mbarrier_arrive(last_stage);
                }
            };
#pragma unroll 1
            for (int tap_row = 0; tap_row < down.taps; ++tap_row, pixels += down.dilation * halo.width * step_vectors) {
#pragma unroll 1
                for (int tap = 0; tap < across.taps; ++tap, ring.advance()) {
                    mbarrier_wait(ring.filled(), ring.parity);
                    policy.template multiply_rows<vectors>(pixels + tap * across.dilation * step_vectors, halo.width,
                                                           (shared_address(shared) + ring.stage * Ring::bytes) /
                                                               vector_bytes);
                    wgmma_wait_group<1>();
                    release_last();
                    last_stage = ring.emptied();
                }
            }
            wgmma_wait_group<0>();
            release_last();
        };

        load_halo(sources, halo.pixels(), numbers, steps.vectors, halos);
        policy.pin_sums();
        for (int next = taps, current = 0; next <= steps.count; next += taps, current = halo.bytes() - current) {
            cp_async_wait_group<0>();
            MmaPolicy::publish_stage(halos + current, halo.pixels());
            sync_workers();
            if (next < steps.count) {
                load_halo(sources, halo.pixels(), numbers, steps.vectors + next * step_vectors,
                          halos + halo.bytes() - current);
            }
            const std::uint32_t pixels = policy.first_vector(halos + current, halo.width);
            if (next < steps.count || steps.last_step_vectors > step_vectors / 2) {
                multiply_taps(Constant<step_vectors>(), pixels);
            } else {
                multiply_taps(Constant<step_vectors / 2>(), pixels);
            }
        }
        policy.await();
    }
};

} // namespace

GemmKernels patch_conv_kernels(DType dtype) {
    return of_type(dtype, gemm_kernels<WarpgroupMma, Float16, PatchPipeline, 16, 32, 48, 64, 80, 96, 112, 128>(),
                   gemm_kernels<WarpgroupMma, BFloat16, PatchPipeline, 32, 64, 96, 128>(),
                   gemm_kernels<WarpgroupMma, float, PatchPipeline, 32, 48, 64, 96, 128>());
}

} // namespace convoy::cuda

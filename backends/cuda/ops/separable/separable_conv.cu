// A separable convolution in one kernel, whose hidden image stays in registers and shared memory.

#include "cuda/ops/separable/projection.cuh"

namespace convoy::cuda::separable {
namespace {

/// Earlier frames' images have pushed the constants out of the L2 cache.
__device__ __forceinline__ void fetch_constants(const SeparableParams& p) {
    constexpr int sector_bytes = 32;
#pragma unroll 1
    for (int offset = (blockIdx.x * blockDim.x + threadIdx.x) * sector_bytes; offset < p.shape.bytes();
         offset += gridDim.x * blockDim.x * sector_bytes) {
        prefetch_l2(p.packed + offset);
    }
}

template <class T, int Taps, int Stride>
__global__ void __launch_bounds__(SeparableParams::max_threads, 1)
    separable_conv(const __grid_constant__ SeparableParams p) {
    __shared__ TileBatch batch;
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const auto slab_of = [&](int unit) { return p.slabs.split(unit); };
    fetch_parameters(p);
    if (p.packed_by_this_run) {
        await_earlier_kernels();
    }
    SlabConstants constants(p);
    constants.fetch(p, slab_of(warp));
    fetch_constants(p);
    await_earlier_kernels();
    std::int32_t count = p.list.count;
    if (p.list.tiles != nullptr) {
        if (warp == 0) {
            batch.starts.scan(p.list);
        }
        __syncthreads();
        count = batch.starts.total();
    }

    std::int32_t block_quads = divide_up(count, quad_tiles);
    const std::int32_t block = blockIdx.x, longer = p.blocks.split(block_quads);
    const std::int32_t start = (block * block_quads + min(block, longer)) * quad_tiles;
    const std::int32_t end = min(start + (block_quads + (block < longer ? 1 : 0)) * quad_tiles, count);
#pragma unroll 1
    for (std::int32_t first = start; first < end; first += p.batch_tiles) {
        const int quads = divide_up(min(end - first, p.batch_tiles), quad_tiles);
        const bool finds = warp * 32 < quads * quad_tiles;
        if (!__syncthreads_or(finds && batch.find(p, {Taps, Stride}, first, end))) {
            break;
        }
        batch.load_halos<Taps, Stride>(p, quads);
        if (p.is_sparse()) {
            batch.fetch_published(p, quads);
#pragma unroll 1
            for (int pixel = threadIdx.x; pixel < quads * SeparableParams::quad_pixels; pixel += blockDim.x) {
                BlockPixels::shared<std::uint32_t>(p.sums_at)[pixel] = 0;
            }
        }
        cp_async_wait_group<0>();
        __syncthreads();

        const int slab_units = quads * p.slabs.value();
#pragma unroll 1
        for (int unit = warp; unit < slab_units; unit += warps) {
            compute_slab<T, Taps, Stride>(p, batch, constants, p.slabs.quotient(unit), slab_of(unit),
                                          slab_of(unit + warps < slab_units ? unit + warps : warp));
        }
        const int filter_units = quads * 2 * p.filter_groups.value();
#pragma unroll 1
        for (int unit = warp; unit == warp || unit < filter_units; unit += warps) {
            Projection<T> projection(p, batch, unit);
            if (unit < filter_units) {
                projection.fetch();
            }
            if (unit == warp) {
                __syncthreads();
            }
            if (unit < filter_units) {
                projection.compute();
            }
        }
        if (p.is_sparse()) {
            __syncthreads();
            batch.write_marks(p, quads);
        }
#pragma unroll 1
        for (int unit = warp; unit < filter_units; unit += warps) {
            Projection<T>(p, batch, unit).store();
        }
        __syncthreads();
    }
    cp_async_wait_group<0>();
}

} // namespace

KernelFunction<SeparableParams> separable_kernel(DType dtype, TileHalo halo) {
    return with_16_bit_type(dtype, [&](auto type) {
        using T = decltype(type);
        return halo.taps == 3 && halo.stride == 1   ? separable_conv<T, 3, 1>
               : halo.taps == 3 && halo.stride == 2 ? separable_conv<T, 3, 2>
               : halo.taps == 5 && halo.stride == 1 ? separable_conv<T, 5, 1>
                                                    : nullptr;
    });
}

} // namespace convoy::cuda::separable

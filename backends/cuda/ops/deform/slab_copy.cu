#include "cuda/arch/vectors.cuh"
#include "cuda/ops/deform/slabs.hpp"

namespace convoy::cuda {
namespace {

constexpr int threads = 256;
constexpr int block_pixels = 64, thread_vectors = block_pixels * step_vectors / threads;

struct SlabCopy {
    ImageView from;
    SlabImage to;
    Slabs slabs;
    PixelNumbering numbering;
    std::int32_t pixels;
    Divisor steps; ///< Of a pixel's vectors.
};

/// A block turns a step of 64 pixels in shared memory, so that it reads and writes whole cache lines.
template <class T> __global__ void __launch_bounds__(threads) copy_to_slabs(const __grid_constant__ SlabCopy p) {
    __shared__ uint4 tile[block_pixels * step_vectors];
    const Slabs& slabs = p.slabs;
    std::int32_t first_pixel = blockIdx.x;
    const std::int32_t first_slab = p.steps.split(first_pixel) * slabs.step_slots();
    first_pixel *= block_pixels;
    const bool is_planar = p.from.channel_stride > 1;
    const int own = is_planar ? threadIdx.x / 32 : threadIdx.x % step_vectors;
    const int first_row = is_planar ? threadIdx.x % 32 : threadIdx.x / step_vectors;
    const ChannelRange range =
        slabs.channels(min(first_slab + (own >> slabs.shift), slabs.count - 1), own & (slabs.vectors() - 1));
    await_earlier_kernels();
    Vector<T> vectors[thread_vectors];
#pragma unroll
    for (int i = 0; i < thread_vectors; ++i) {
        const Pixel pixel = p.numbering.pixel(min(first_pixel + first_row + i * 32, p.pixels - 1));
        const T* first = static_cast<const T*>(p.from.data) + p.from.offset(pixel, range.first);
        if (p.from.aligned && !slabs.are_padded()) {
            vectors[i] = bit_cast<Vector<T>>(*reinterpret_cast<const uint4*>(first));
            continue;
        }
#pragma unroll
        for (int value = 0; value < vector_values<T>; ++value) {
            vectors[i].values[value] = value < range.count ? first[value * p.from.channel_stride] : T{};
        }
    }
#pragma unroll
    for (int i = 0; i < thread_vectors; ++i) {
        tile[vector_offset(first_row + i * 32, own) / vector_bytes] = bit_cast<uint4>(vectors[i]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < thread_vectors; ++i) {
        const int item = i * threads + threadIdx.x, vector = item & (slabs.vectors() - 1);
        const int row = (item >> slabs.shift) % block_pixels, slab = (item >> slabs.shift) / block_pixels;
        if (first_slab + slab < slabs.count && first_pixel + row < p.pixels) {
            const std::uint32_t target =
                (first_slab + slab) * p.to.slab_vectors + (first_pixel + row) * p.to.pixel_vectors + vector;
            reinterpret_cast<uint4*>(p.to.data)[target] =
                tile[vector_offset(row, (slab << slabs.shift) + vector) / vector_bytes];
        }
    }
}

} // namespace

void launch_slab_copy(const Launch& launch, const ImageView& from, const ImageSize& size, const Slabs& slabs,
                      const SlabImage& to) {
    const std::int32_t steps = divide_up(slabs.count, slabs.step_slots());
    const SlabCopy params{from,          to, slabs, PixelNumbering(size), static_cast<std::int32_t>(size.pixels()),
                          Divisor(steps)};
    start(launch, from.dtype == DType::float32 ? copy_to_slabs<std::uint32_t> : copy_to_slabs<std::uint16_t>,
          {blocks_for(size.pixels(), block_pixels) * steps, threads}, params);
}

} // namespace convoy::cuda

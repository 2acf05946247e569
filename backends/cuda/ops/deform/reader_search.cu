#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {
namespace {

constexpr int pixel_threads = 4, threads = 32 * pixel_threads;

/// For the threads of a pixel to call together. A NaN offset has no sample, and is left out.
__device__ __forceinline__ float largest_offset(const ReaderSearch& p, Pixel pixel) {
    float largest = 0;
#pragma unroll 2
    for (int chunk = threadIdx.x % pixel_threads; chunk * chunk_channels < p.offset_channels; chunk += pixel_threads) {
        const Chunk<float> values = load_chunk<float>(p.changes.offset, pixel, chunk_range(chunk, p.offset_channels));
        CONVOY_FOR_CHUNK (i) {
            largest = fmaxf(largest, fabsf(values[i]));
        }
    }
    return highest_of_lanes<pixel_threads>(largest);
}

/// A block takes a word of the output's mask, with a few threads for each pixel.
template <class Real> __global__ void __launch_bounds__(threads) find_readers(const __grid_constant__ ReaderSearch p) {
    __shared__ std::uint8_t warp_bits[threads / 32];
    const int lane = threadIdx.x % 32, part = threadIdx.x % pixel_threads;
    Pixel pixel = p.words.pixel(blockIdx.x);
    const std::int32_t column = pixel.column * 32 + threadIdx.x / pixel_threads;
    pixel.column = min(column, p.size.width - 1);
    const auto any_of_pixel = [&](bool own) { return (__ballot_sync(all_lanes, own) >> (lane - part) & 0xf) != 0; };
    await_earlier_kernels();
    const bool is_near = any_of_pixel(p.changes.may_touch(pixel, largest_offset(p, pixel), part, pixel_threads));
    bool touches = false;
    for (std::int32_t first = 0; first < p.samples && __any_sync(all_lanes, is_near && !touches);
         first += pixel_threads) {
        std::int32_t group = min(first + part, p.samples - 1);
        const std::int32_t tap = p.taps.split(group);
        touches =
            any_of_pixel(touches || (is_near && p.changes.touches<Real>(pixel, group, tap,
                                                                        tap_of(p.changes.layout, p.inner_taps, tap))));
    }
    const std::uint32_t bits =
        __ballot_sync(all_lanes, __shfl_sync(all_lanes, touches && column < p.size.width, lane * pixel_threads));
    if (lane == 0) {
        warp_bits[threadIdx.x / 32] = static_cast<std::uint8_t>(bits);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        const std::uint32_t word =
            warp_bits[0] | warp_bits[1] << 8 | warp_bits[2] << 16 | std::uint32_t{warp_bits[3]} << 24;
        p.readers[blockIdx.x] = word | (p.continues ? p.readers[blockIdx.x] : 0);
    }
}

} // namespace

void launch_reader_search(const Launch& launch, const ReaderSearch& search, bool in_double) {
    const auto words = static_cast<unsigned>(search.size.images * search.size.height * search.size.mask_words());
    start(launch, in_double ? find_readers<double> : find_readers<float>, {words, threads}, search);
}

} // namespace convoy::cuda

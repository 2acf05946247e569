#pragma once

// For a separable convolution, a stage holds no windows, but what the depthwise convolution makes of them.

#include "cuda/epilogue/activations.cuh"
#include "cuda/ops/conv/gather/window_ring.cuh"

namespace convoy::cuda::gather {

/// All warps call it for a batch, of which `count` pixels exist. A warp takes a round of 8 pixels at a time.
template <class T>
__device__ __forceinline__ void fill_depthwise_stage(const Params& p, const Segment& segment, int slot, int first_pixel,
                                                     int count, int warp) {
    constexpr int values = vector_values<T>, round_floats = round_vectors * values;
    const unsigned vector = threadIdx.x % round_vectors, own_pixel = threadIdx.x % 32 / round_vectors;
    const int pixels = min(count - first_pixel, segment.batch_pixels), units = divide_up(pixels, 8) * p.rounds;
    // No registers are left to load the published values this early.
    if (const int pixel = threadIdx.x / 4; pixel < pixels) {
        const std::int32_t number = block_memory<const OutputPixel>(p.outputs_at)[first_pixel + pixel].number;
#pragma unroll 1
        for (int channel = vector * round_floats; channel < p.shares.size.channels; channel += 4 * round_floats) {
            prefetch_l2(advanced(p.output.data + channel * sizeof(T), number, p.output.pixel_bytes));
        }
    }
#pragma unroll 1
    for (int unit = warp; unit < units; unit += threads / 32) {
        std::int32_t octet = unit;
        const int round = p.depthwise.rounds.split(octet), pixel = octet * 8 + own_pixel;
        const WindowPlace place = block_memory<const WindowPlace>(p.places_at)[first_pixel + pixel];
        const int channel = round * round_floats + vector * values;
        const std::uint32_t taps = channel < p.depthwise.channels ? place.taps : 0;
        const char* const first = place.first + channel * sizeof(T);
        const DepthEntry* entries = block_memory<const DepthEntry>(p.depth_at);
        struct alignas(16) Floats : Widened<T> {};
        const Floats* weights =
            block_memory<const Floats>(p.depthwise.weights_at) + round * (separable_taps + 1) * round_vectors + vector;
        uint4 loaded[separable_taps];
#pragma unroll
        for (int tap = 0; tap < separable_taps; ++tap) {
            loaded[tap] = load_vector_if((taps & entries[tap].tap_bit) != 0,
                                         advanced(first, entries[tap].offset, p.sources[0].rows.pixel_bytes));
        }
        __syncwarp(); // Keeps the compiler from putting off loads until others have arrived.
        Floats sums = *weights;
#pragma unroll
        for (const uint4& input : loaded) {
            const Floats factors = *(weights += round_vectors);
            const auto widened = Widened<T>::of(input);
#pragma unroll
            for (int i = 0; i < values; ++i) {
                sums.values[i] = fused(widened.values[i], factors.values[i], sums.values[i]);
            }
        }
        apply_activation<ActivationSet::inlined>(sums.values, p.depthwise.activation);
        store_shared(windows_of_stage(p, slot) + round * segment.window_round_bytes() + window_offset(pixel, vector),
                     channel < p.depthwise.channels ? sums.rounded() : uint4{});
    }
}

} // namespace convoy::cuda::gather

#pragma once

#include "cuda/arch/vectors.cuh"

namespace convoy::cuda {

/// For fast mode, which may publish part of a pixel: stores the first `count` values of a vector and marks their pixel,
/// if one of them moved.
template <class T>
__device__ __forceinline__ void publish_vector(const PixelTarget& target, Pixel pixel, std::int32_t channel,
                                               uint4 vector, int count = vector_values<T>) {
    struct Values {
        T of[vector_values<T>];
    };
    const ImageView& view = target.view;
    T* first = static_cast<T*>(view.data) + view.offset(pixel, channel);
    const bool whole = count >= vector_values<T> && view.channel_stride == 1 && is_aligned(first);
    const auto fresh = bit_cast<Values>(vector);
    if (const float threshold = target.thresholds[pixel.image]; !(threshold < 0)) {
        Values published = fresh;
        if (whole) {
            const uint4 bits = *reinterpret_cast<const uint4*>(first);
            published = bit_cast<Values>(bits);
        } else {
#pragma unroll
            for (int i = 0; i < vector_values<T>; ++i) {
                published.of[i] = i < count ? first[i * view.channel_stride] : fresh.of[i];
            }
        }
        bool any = false;
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            any |= moved(widen(fresh.of[i]), widen(published.of[i]), threshold);
        }
        if (!any) {
            return;
        }
    }
    if (whole) {
        *reinterpret_cast<uint4*>(first) = vector;
    } else {
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            if (i < count) {
                first[i * view.channel_stride] = fresh.of[i];
            }
        }
    }
    target.mark(pixel);
}

} // namespace convoy::cuda

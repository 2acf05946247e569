#pragma once

#include "cuda/epilogue/epilogue.cuh"

namespace convoy::cuda {

/// For fast mode, which may publish part of a pixel: stores the first `count` values of a vector and marks their pixel,
/// if one of them moved.
template <class T>
__device__ __forceinline__ void publish_vector(const PixelTarget& target, Pixel pixel, std::int32_t channel,
                                               uint4 vector, int count = vector_values<T>) {
    using Values = PackedChunk<T, vector_values<T>>;
    const ImageView& view = target.view;
    T* first = static_cast<T*>(view.data) + view.offset(pixel, channel);
    const Values fresh{{vector}};
    count = min(count, vector_values<T>);
    const float threshold = target.thresholds[pixel.image];
    if (!(threshold < 0) && !fresh.moved_from(Values::load(first, view.channel_stride, count), count, threshold)) {
        return;
    }
    fresh.store(first, view.channel_stride, count);
    target.mark(pixel);
}

} // namespace convoy::cuda

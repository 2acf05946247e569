#pragma once

#include "cuda/epilogue/outputs.cuh"

namespace convoy::cuda {

/// Loads whole pixels of a new frame and of the published one, which have at most `MostChannels` channels. The
/// published frame is of type `T`, and aligned unless that is float32. The new one is `T` or float32. `AnyLayout` is
/// for a 16-bit frame that is planar or has no padding, as frameworks hold it.
template <class FrameType, class T, int MostChannels, bool AnyLayout = false> struct FrameLoads {
    using Frame = FrameType;
    using Published = T;
    static constexpr int most_channels = MostChannels;

    /// A new frame is read once, so the caches should rather keep the published one.
    template <class Value, bool IsNew>
    __device__ __forceinline__ static PackedChunk<Value> load(const ImageView& view, Pixel pixel, int channels) {
        const auto read = [&](const auto* address) { return IsNew ? __ldcs(address) : *address; };
        const Value* first = static_cast<const Value*>(view.data) + view.offset(pixel);
        PackedChunk<Value> chunk{};
        if constexpr (std::is_same_v<Value, float>) {
            if (view.aligned && channels > MostChannels - vector_values<float>) {
#pragma unroll
                for (int i = 0; i < MostChannels / vector_values<float>; ++i) {
                    chunk.vectors[i] = read(reinterpret_cast<const uint4*>(first) + i);
                }
                return chunk;
            }
#pragma unroll
            for (int i = 0; i < MostChannels; ++i) {
                reinterpret_cast<float*>(&chunk)[i] = i < channels ? first[i * view.channel_stride] : 0;
            }
        } else if constexpr (AnyLayout && IsNew) {
            const auto value = [&](int i) -> std::uint32_t {
                return i < channels ? reinterpret_cast<const std::uint16_t*>(first)[i * view.channel_stride] : 0;
            };
#pragma unroll
            for (int i = 0; i < MostChannels; i += 2) {
                reinterpret_cast<std::uint32_t*>(&chunk)[i / 2] = value(i) | value(i + 1) << 16;
            }
        } else if constexpr (MostChannels == 4) {
            *reinterpret_cast<uint2*>(&chunk) = read(reinterpret_cast<const uint2*>(first));
        } else {
            chunk.vectors[0] = read(reinterpret_cast<const uint4*>(first));
        }
        return chunk;
    }

    /// A new pixel as the published frame would hold it.
    __device__ __forceinline__ static PackedChunk<T> rounded(const PackedChunk<Frame>& pixel) {
        if constexpr (std::is_same_v<Frame, T>) {
            return pixel;
        } else {
            return PackedChunk<T>::of(pixel.widened());
        }
    }
};

/// Whether every row of both images of 8-bit samples starts on a multiple of `bytes`.
inline bool have_aligned_rows(const ImageView& frame, const ImageView& published, int bytes) {
    const auto steps = [](const ImageView& image) {
        return reinterpret_cast<std::uintptr_t>(image.data) | std::uintptr_t(image.row_stride | image.image_stride);
    };
    return (steps(frame) | steps(published)) % bytes == 0;
}

/// Whether some `FrameLoads` suits the two.
inline bool has_frame_loads(const ImageView& frame, const ImageView& published, int channels) {
    return channels <= chunk_channels && published.dtype != DType::float64 &&
           (published.aligned || published.dtype == DType::float32) &&
           (frame.dtype == DType::float32 || frame.dtype == published.dtype);
}

/// Calls `action` with a value of that type.
template <class Action>
auto with_frame_loads(const ImageView& frame, const ImageView& published, int channels, const Action& action) {
    return with_kernel_type(published.dtype, [&](auto type) {
        using T = decltype(type);
        const bool is_narrow = channels <= 4;
        if constexpr (!std::is_same_v<T, float>) {
            if (frame.dtype != DType::float32 && frame.aligned) {
                return is_narrow ? action(FrameLoads<T, T, 4>()) : action(FrameLoads<T, T, 8>());
            }
            if (frame.dtype != DType::float32) {
                return is_narrow ? action(FrameLoads<T, T, 4, true>()) : action(FrameLoads<T, T, 8, true>());
            }
        }
        return is_narrow ? action(FrameLoads<float, T, 4>()) : action(FrameLoads<float, T, 8>());
    });
}

} // namespace convoy::cuda

#pragma once

#include "cuda/epilogue/activations.cuh"
#include "cuda/epilogue/change_rule.cuh"
#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

/// Adjacent channels of a pixel in their storage type, in whole vectors.
template <class T, int Channels = chunk_channels> struct PackedChunk {
    static constexpr int count = Channels / vector_values<T>;
    uint4 vectors[count];

    __device__ __forceinline__ static PackedChunk of(const Chunk<float>& values) {
        PackedChunk packed;
        for (int i = 0; i < count; ++i) {
            packed.vectors[i] = reinterpret_cast<const Widened<T>*>(values.values)[i].rounded();
        }
        return packed;
    }

    __device__ __forceinline__ Chunk<float> widened() const {
        Widened<T> values[count];
        for (int i = 0; i < count; ++i) {
            values[i] = Widened<T>::of(vectors[i]);
        }
        return bit_cast<Chunk<float>>(values);
    }

    /// Values past `channels` may be anything.
    __device__ __forceinline__ static PackedChunk load(const T* first, std::int64_t stride, int channels) {
        if (stride == 1 && is_aligned(first) && channels > Channels - vector_values<T>) {
            return *reinterpret_cast<const PackedChunk*>(first);
        }
        T values[Channels];
#pragma unroll
        for (int i = 0; i < Channels; ++i) {
            values[i] = i < channels ? first[i * stride] : T{};
        }
        return bit_cast<PackedChunk>(values);
    }

    __device__ __forceinline__ void store(T* first, std::int64_t stride, int channels) const {
        if (stride == 1 && is_aligned(first) && channels == Channels) {
            *reinterpret_cast<PackedChunk*>(first) = *this;
            return;
        }
        struct Stored {
            T values[Channels];
        };
        const auto stored = bit_cast<Stored>(*this);
#pragma unroll
        for (int i = 0; i < Channels; ++i) {
            if (i < channels) {
                *first = stored.values[i];
            }
            first += stride;
        }
    }

    /// `steps_moved` for the first `channels` values.
    __device__ __forceinline__ std::uint32_t steps_from(const PackedChunk& published, int channels,
                                                        float threshold) const {
        const auto fresh = PackedValues<T, Channels>::of(vectors);
        auto old = PackedValues<T, Channels>::of(published.vectors);
        if (channels < Channels) {
            old.pad_with(fresh, channels);
        }
        return steps_moved(fresh, old, threshold);
    }
};

/// A chunk's sums after the epilogue, rounded. `load_residual()` returns a `PackedChunk<T>`.
template <class T, class LoadResidual>
__device__ __forceinline__ PackedChunk<T> finish_chunk(Chunk<float> sums, const ConvEpilogue& epilogue,
                                                       LoadResidual load_residual) {
    apply_epilogue<ActivationSet::exact, ActivationSet::exact>(sums.values, epilogue,
                                                               [&] { return load_residual().widened(); });
    return PackedChunk<T>::of(sums);
}

/// For fast mode, which may publish part of a pixel: stores the first `count` values of a vector and marks their pixel,
/// if they moved.
template <class T>
__device__ __forceinline__ void publish_vector(const PixelTarget& target, Pixel pixel, std::int32_t channel,
                                               uint4 vector, int count = vector_values<T>) {
    using Values = PackedChunk<T, vector_values<T>>;
    const ImageView& view = target.view;
    T* first = static_cast<T*>(view.data) + view.offset(pixel, channel);
    const Values fresh{{vector}};
    count = min(count, vector_values<T>);
    const float threshold = target.thresholds[pixel.image];
    if (!(threshold < 0) && fresh.steps_from(Values::load(first, view.channel_stride, count), count, threshold) <=
                                ChangeMeter(threshold).limit(count, target.size.channels)) {
        return;
    }
    fresh.store(first, view.channel_stride, count);
    target.mark(pixel);
}

/// Where a pixel's channel 0 lies in the output and in the residual.
struct alignas(16) PixelAddresses {
    char* output; ///< Null for no pixel.
    const char* residual;

    template <class T> __device__ __forceinline__ static PixelAddresses of(const GemmParams& p, Pixel pixel) {
        const auto address = [&](const ImageView& view) {
            return view.data != nullptr && pixel.image >= 0
                       ? reinterpret_cast<char*>(static_cast<T*>(view.data) + view.offset(pixel))
                       : nullptr;
        };
        return {address(p.tiles.target.view), address(p.epilogue.residual)};
    }
};

/// One chunk of one output pixel.
template <class T> class OutputChunk {
public:
    __device__ __forceinline__ OutputChunk(const GemmParams& p, const PixelAddresses& pixel, std::int32_t first,
                                           int channels)
        : p_(p), output_(reinterpret_cast<T*>(pixel.output) + first * stride()),
          residual_(reinterpret_cast<const T*>(pixel.residual) + first * p.epilogue.residual.channel_stride),
          channels_(channels) {}

    __device__ __forceinline__ PackedChunk<T> finish(Chunk<float> sums) const {
        return finish_chunk<T>(sums, p_.epilogue, [&] {
            return PackedChunk<T>::load(residual_, p_.epilogue.residual.channel_stride, channels_);
        });
    }

    __device__ __forceinline__ PackedChunk<T> published() const {
        return PackedChunk<T>::load(output_, stride(), channels_);
    }
    __device__ __forceinline__ void store(const PackedChunk<T>& values) const {
        values.store(output_, stride(), channels_);
    }

private:
    __device__ __forceinline__ std::int64_t stride() const { return p_.tiles.target.view.channel_stride; }

    const GemmParams& p_;
    T* output_;
    const T* residual_;
    int channels_;
};

} // namespace convoy::cuda

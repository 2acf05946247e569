#pragma once

#include "reference/math/scalar.hpp"

namespace convoy::portable {

struct Pixel {
    std::int32_t image, row, column;
};

struct ImageSize {
    std::int32_t images, channels, height, width;

    CONVOY_PORTABLE std::int64_t pixels() const { return std::int64_t{images} * height * width; }
    CONVOY_PORTABLE std::int32_t mask_words() const { return divide_up(width, 32); }
};

/// An [N, C, H, W] tensor as a kernel sees it. Strides count elements.
struct ImageView {
    void* data = nullptr;
    std::int64_t image_stride = 0, channel_stride = 0, row_stride = 0, column_stride = 0;
    DType dtype = DType::float32;
    /// The channels are adjacent, and each pixel starts on a multiple of 16 bytes.
    bool aligned = false;

    CONVOY_PORTABLE std::int64_t offset(Pixel pixel, std::int64_t channel = 0) const {
        return pixel.image * image_stride + pixel.row * row_stride + pixel.column * column_stride +
               channel * channel_stride;
    }
    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, std::int64_t channel) const {
        return load<Real>(data, dtype, offset(pixel, channel));
    }
};

inline constexpr int chunk_channels = 8;

/// Up to `chunk_channels` channels of a pixel. `first` is a multiple of that.
struct ChannelRange {
    std::int32_t first, count;
};

CONVOY_PORTABLE ChannelRange chunk_range(std::int32_t chunk, std::int32_t channels) {
    return {chunk * chunk_channels, smaller(channels - chunk * chunk_channels, +chunk_channels)};
}

template <class Real> struct Chunk {
    Real values[chunk_channels];

    CONVOY_PORTABLE Real& operator[](int index) { return values[index]; }
    CONVOY_PORTABLE Real operator[](int index) const { return values[index]; }
    CONVOY_PORTABLE static Chunk filled(Real value) {
        return {{value, value, value, value, value, value, value, value}};
    }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared
#define CONVOY_FOR_CHUNK(index)                                                                                        \
    CONVOY_UNROLL                                                                                                      \
    for (int index = 0; index < ::convoy::portable::chunk_channels; ++index)

// NOLINTEND(bugprone-macro-parentheses)

template <class T> struct alignas(16) StoredChunk { T values[chunk_channels]; };

/// Values past the range's count are zero.
template <class Real> CONVOY_PORTABLE Chunk<Real> load_chunk(const ImageView& view, Pixel pixel, ChannelRange range) {
    return with_storage_type(view.dtype, [&](auto type) {
        using T = decltype(type);
        const T* first = static_cast<const T*>(view.data) + view.offset(pixel, range.first);
        Chunk<Real> chunk;
        if (view.aligned && range.count == chunk_channels) {
            const StoredChunk<T> stored = *reinterpret_cast<const StoredChunk<T>*>(first);
            CONVOY_FOR_CHUNK (i) {
                chunk[i] = static_cast<Real>(widen(stored.values[i]));
            }
#ifdef __CUDA_ARCH__
        } else if (view.aligned && sizeof(T) == 2) { // One load. An aligned 16 bytes that hold an element cannot fault.
            const StoredChunk<T> stored = *reinterpret_cast<const StoredChunk<T>*>(first);
            CONVOY_FOR_CHUNK (i) {
                chunk[i] = i < range.count ? static_cast<Real>(widen(stored.values[i])) : 0;
            }
#endif

        } else {
            CONVOY_FOR_CHUNK (i) {
                chunk[i] = i < range.count ? static_cast<Real>(widen(first[i * view.channel_stride])) : 0;
            }
        }
        return chunk;
    });
}

template <class Real>
CONVOY_PORTABLE void store_chunk(const ImageView& view, Pixel pixel, ChannelRange range, const Chunk<Real>& chunk) {
    with_storage_type(view.dtype, [&](auto type) {
        using T = decltype(type);
        T* first = static_cast<T*>(view.data) + view.offset(pixel, range.first);
        StoredChunk<T> stored;
        CONVOY_FOR_CHUNK (i) {
            stored.values[i] = narrow<T>(chunk[i]);
        }
        if (view.aligned && range.count == chunk_channels) {
            *reinterpret_cast<StoredChunk<T>*>(first) = stored;
        } else {
            CONVOY_FOR_CHUNK (i) {
                if (i < range.count) {
                    first[i * view.channel_stride] = stored.values[i];
                }
            }
        }
    });
}

/// Whether fresh values, once rounded, have `moved` from those that the output holds.
template <class Real>
CONVOY_PORTABLE bool chunk_moved(const ImageView& output, Pixel pixel, ChannelRange range, Chunk<Real> fresh,
                                 float threshold) {
    const Chunk<Real> published = load_chunk<Real>(output, pixel, range);
    with_storage_type(output.dtype, [&](auto type) {
        CONVOY_FOR_CHUNK (i) {
            fresh[i] = static_cast<Real>(widen(narrow<decltype(type)>(fresh[i])));
        }
    });
    bool any = false;
    CONVOY_FOR_CHUNK (i) {
        any |= i < range.count && moved(fresh[i], published[i], threshold);
    }
    return any;
}

/// Images that are read as one, joined along their channels. It keeps their views without the padding, because
/// CUDA 12.0 gives a kernel only 4,096 bytes of parameters.
struct JoinedImages {
    static constexpr int capacity = 64;

    std::int32_t count = 0;
    std::int32_t first_channel[capacity + 1] = {}; ///< The entry past the last image holds the channels in all.
    struct Place {
        void* data;
        std::int64_t image_stride, channel_stride, row_stride, column_stride;
    } places[capacity] = {};
    DType dtypes[capacity] = {};
    bool aligned[capacity] = {};

    void append(const ImageView& view, std::int32_t channels) {
        places[count] = {view.data, view.image_stride, view.channel_stride, view.row_stride, view.column_stride};
        dtypes[count] = view.dtype;
        aligned[count] = view.aligned;
        first_channel[count + 1] = first_channel[count] + channels;
        ++count;
    }
    CONVOY_PORTABLE ImageView view(int image) const {
        const Place& at = places[image];
        return {at.data,          at.image_stride, at.channel_stride, at.row_stride,
                at.column_stride, dtypes[image],   aligned[image]};
    }
    CONVOY_PORTABLE int image_of(std::int32_t channel) const {
        int image = 0;
        while (channel >= first_channel[image + 1]) {
            ++image;
        }
        return image;
    }
};

} // namespace convoy::portable

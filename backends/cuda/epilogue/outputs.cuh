#pragma once

// The two ways in which a kernel reads and writes the chunks of its output.

#include "cuda/epilogue/epilogue.cuh"
#include "cuda/sparse/block_pixels.cuh"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// An image of any type and layout.
template <class Real> struct AnyOutput {
    using Values = Chunk<Real>;

    __device__ __forceinline__ static Values published(const ImageView& view, const BlockPixel& at,
                                                       ChannelRange range) {
        return load_chunk<Real>(view, at.pixel, range);
    }

    __device__ __forceinline__ static std::uint32_t steps(const ImageView& view, Values fresh, const Values& published,
                                                          int channels, float threshold) {
        if (threshold < 0) {
            return ChangeMeter::most_steps;
        }
        with_storage_type(view.dtype, [&](auto type) {
            CONVOY_FOR_CHUNK (i) {
                fresh[i] = static_cast<Real>(widen(narrow<decltype(type)>(fresh[i])));
            }
        });
        return ChangeMeter(threshold).steps(fresh, published, channels);
    }

    __device__ __forceinline__ static void store(const ImageView& view, const BlockPixel& at, ChannelRange range,
                                                 const Values& values) {
        store_chunk(view, at.pixel, range, values);
    }
};

/// A channels-last image of a known type, whose pixels are addressed by number. Its view comes from `numbered_view`.
template <class T> struct PackedOutput {
    using Values = PackedChunk<T>;

    __device__ __forceinline__ static T* address(const ImageView& view, std::int32_t number, std::int32_t channel) {
        const char* first = static_cast<const char*>(view.data) + static_cast<std::uint32_t>(channel * sizeof(T));
        return reinterpret_cast<T*>(
            const_cast<char*>(advanced(first, number, static_cast<std::uint32_t>(view.column_stride) * sizeof(T))));
    }

    __device__ __forceinline__ static Values published(const ImageView& view, const BlockPixel& at,
                                                       ChannelRange range) {
        return Values::load(address(view, at.number, range.first), 1, range.count);
    }

    __device__ __forceinline__ static std::uint32_t steps(const ImageView& /*view*/, const Values& fresh,
                                                          const Values& published, int channels, float threshold) {
        return fresh.steps_from(published, channels, threshold);
    }

    __device__ __forceinline__ static void store(const ImageView& view, const BlockPixel& at, ChannelRange range,
                                                 const Values& values) {
        values.store(address(view, at.number, range.first), 1, range.count);
    }

    __device__ __forceinline__ static Values finished(const ConvEpilogue& epilogue, Chunk<float> sums,
                                                      const BlockPixel& at, ChannelRange range) {
        return finish_chunk<T>(sums, epilogue, [&] { return published(epilogue.residual, at, range); });
    }
};

/// One chunk of one of a batch's pixels. Consecutive items take one chunk of `1 << plane_shift` pixels, and then the
/// next chunk of those pixels.
struct BatchItem {
    std::int32_t position, chunk;

    __device__ __forceinline__ static BatchItem of(const PixelPartition& p, int plane_shift, std::int32_t item) {
        std::int32_t run = item >> plane_shift;
        const std::int32_t within = item - (run << plane_shift), chunk = p.chunks.split(run);
        return {(run << plane_shift) + within, chunk};
    }

    __device__ __forceinline__ static std::int32_t count(const PixelPartition& p, int plane_shift,
                                                         std::int32_t pixels) {
        return ((pixels + (1 << plane_shift) - 1) >> plane_shift << plane_shift) * p.chunks.value();
    }
};

template <class Output> __device__ __forceinline__ typename Output::Values* held_values(const PixelPartition& p) {
    return BlockPixels::shared<typename Output::Values>(p.values_at);
}

/// Adds to the steps of the batch's pixel at `position`, and marks it once it has moved.
__device__ __forceinline__ void add_steps(const PixelPartition& p, const BlockPixel& pixel, int position,
                                          std::uint32_t steps) {
    const BlockPixels pixels(p);
    if (crosses_limit(pixels.steps() + position, steps, ChangeMeter(pixel.threshold).limit(p.target.size.channels))) {
        pixels.mark(pixel);
    }
}

/// Stores the values of a batch's marked pixels, which were held in shared memory since their comparison.
template <class Output>
__device__ __forceinline__ void publish_held(const PixelPartition& p, int plane_shift, std::int32_t first,
                                             std::int32_t count) {
    const BlockPixels pixels(p);
#pragma unroll 1
    for (int item = threadIdx.x; item < BatchItem::count(p, plane_shift, count); item += blockDim.x) {
        const auto [position, chunk] = BatchItem::of(p, plane_shift, item);
        const BlockPixel pixel = pixels.at(first + min(position, count - 1));
        if (position < count && pixels.is_marked(pixel)) {
            Output::store(p.target.view, pixel, chunk_range(chunk, p.target.size.channels),
                          held_values<Output>(p)[item]);
        }
    }
}

/// The body of a kernel whose warps each compute units of `UnitPixels` pixels by a part of the channels. In a sparse
/// run, `compute(first, count, unit)` holds its values and calls `add_steps`.
template <class T, int UnitPixels, class Compute>
__device__ __forceinline__ void compute_units(const PixelPartition& p, const Divisor& parts, Compute compute) {
    BlockPixels(p).run([&](std::int32_t first, std::int32_t count) {
        const int units = divide_up(count, UnitPixels) * parts.value();
#pragma unroll 1
        for (int unit = threadIdx.x / 32; unit < units; unit += packed_threads / 32) {
            compute(first, count, unit);
        }
        if (p.target.is_sparse()) {
            BlockPixels::settle_marks();
            publish_held<PackedOutput<T>>(p, 0, first, count);
        }
    });
}

/// The body of a kernel whose threads each compute whole chunks: `Values compute(BlockPixel, ChannelRange)`. A sparse
/// run compares all of a pixel's channels before it stores any.
template <class Output, class Compute>
__device__ __forceinline__ void compute_chunks(const PixelPartition& p, int plane_shift, Compute compute) {
    const BlockPixels pixels(p);
    const ImageView& view = p.target.view;
    pixels.run([&](std::int32_t first, std::int32_t count) {
        const std::int32_t items = BatchItem::count(p, plane_shift, count);
#pragma unroll 1
        for (bool compares = p.target.is_sparse();; compares = false) {
#pragma unroll 1
            for (int item = threadIdx.x; item < items; item += blockDim.x) {
                const auto [position, chunk] = BatchItem::of(p, plane_shift, item);
                const ChannelRange range = chunk_range(chunk, p.target.size.channels);
                const BlockPixel pixel = pixels.at(first + min(position, count - 1));
                if (position < count && (compares || !p.target.is_sparse() || pixels.is_marked(pixel))) {
                    typename Output::Values published{};
                    if (compares && pixel.threshold >= 0) {
                        published = Output::published(view, pixel, range);
                    }
                    const typename Output::Values values = compute(pixel, range);
                    if (!compares) {
                        Output::store(view, pixel, range, values);
                    } else {
                        add_steps(p, pixel, position,
                                  Output::steps(view, values, published, range.count, pixel.threshold));
                        if (p.holds_values) {
                            held_values<Output>(p)[item] = values;
                        }
                    }
                }
            }
            if (!compares) {
                return;
            }
            pixels.settle_marks();
            if (p.holds_values) {
                return publish_held<Output>(p, plane_shift, first, count);
            }
        }
    });
}

} // namespace convoy::cuda

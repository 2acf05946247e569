#pragma once

// `SampleField::at`, cut where a kernel can hide the loads, and without its divisions.

#include "cuda/arch/vectors.cuh"
#include "cuda/ops/deform/deform_params.hpp"

namespace convoy::cuda {

struct Displacement {
    float dy, dx, mask;
};

template <class T> __device__ __forceinline__ bool is_float32(const ImageView& view) {
    return std::is_same_v<T, float> || view.dtype == DType::float32;
}

/// A displacement as it was loaded. Nothing waits for the loads until it is decoded.
template <class T> struct RawDisplacement {
    std::uint32_t dy, dx, mask;

    __device__ __forceinline__ Displacement decoded(const SampleField& field) const {
        const auto value = [](const ImageView& view, std::uint32_t bits) {
            return is_float32<T>(view) ? __uint_as_float(bits) : Widened<T>::of({bits}).values[0];
        };
        return {value(field.offset, dy), value(field.offset, dx),
                field.mask.data != nullptr ? value(field.mask, mask) : 1};
    }
};

/// The offsets and the mask of one group at one pixel.
template <class T> class GroupDisplacements {
public:
    __device__ __forceinline__ GroupDisplacements(const SampledImage& sampled, Pixel pixel, int group)
        : sampled_(sampled), dy_(sampled.offsets.at(pixel, group)), mask_(sampled.masks.at(pixel, group)) {}

    __device__ __forceinline__ RawDisplacement<T> read(int tap) const {
        const SampleField& field = sampled_.field;
        const char* dy = advanced(dy_, tap, sampled_.offsets.tap_bytes);
        return {bits(field.offset, dy), bits(field.offset, dy + sampled_.dx_bytes),
                field.mask.data != nullptr ? bits(field.mask, advanced(mask_, tap, sampled_.masks.tap_bytes)) : 0};
    }

    __device__ __forceinline__ Displacement operator[](int tap) const { return read(tap).decoded(sampled_.field); }

private:
    __device__ __forceinline__ static std::uint32_t bits(const ImageView& view, const char* address) {
        __builtin_assume(__isGlobal(address));
        return is_float32<T>(view) ? *reinterpret_cast<const std::uint32_t*>(address)
                                   : *reinterpret_cast<const std::uint16_t*>(address);
    }

    const SampledImage& sampled_;
    const char *dy_, *mask_;
};

__device__ __forceinline__ Tap tap_of(const SampleLayout& layout, const Divisor& inner_taps, int tap) {
    std::int32_t outer = tap + (layout.aggregates && tap >= layout.removed_tap ? 1 : 0);
    const std::int32_t inner = inner_taps.split(outer);
    return layout.aggregates ? Tap{inner, outer} : Tap{outer, inner};
}

__device__ __forceinline__ Bilinear<float> place_sample(const SampledImage& sampled, Pixel pixel, int tap,
                                                        Displacement by) {
    const SampleLayout& layout = sampled.field.layout;
    return layout.locate(pixel.row, pixel.column, tap_of(layout, sampled.inner_taps, tap), by.dy, by.dx);
}

/// The same for a convolution's tile, whose unused rows sample nothing.
__device__ __forceinline__ Bilinear<float> place_if_used(const SampledImage& sampled, Pixel pixel, std::int32_t tap,
                                                         Displacement by) {
    const Window& window = sampled.field.layout.window;
    const std::int32_t tap_column = sampled.inner_taps.split(tap);
    return locate(tap_position(window.rows, pixel.row, tap), tap_position(window.columns, pixel.column, tap_column),
                  pixel.image < 0 ? NAN : by.dy, by.dx, window.rows.input, window.columns.input);
}

/// The numbers of a sample's four pixels, negative for those that the image lacks.
struct alignas(16) Corners {
    std::int32_t numbers[bilinear_corners];

    __device__ __forceinline__ static std::int32_t top_left(const SampledImage& sampled, std::int32_t image,
                                                            const Bilinear<float>& at) {
        const Window& window = sampled.field.layout.window;
        return (image * window.rows.input + at.row) * window.columns.input + at.column;
    }

    __device__ __forceinline__ static Corners from(const SampledImage& sampled, std::int32_t top,
                                                   std::uint32_t present) {
        const std::int32_t bottom = top + sampled.field.layout.window.columns.input;
        const auto unless_missing = [&](int corner, std::int32_t number) {
            return (present >> corner & 1U) != 0 ? number : -1;
        };
        return {{unless_missing(0, top), unless_missing(1, top + 1), unless_missing(2, bottom),
                 unless_missing(3, bottom + 1)}};
    }

    __device__ __forceinline__ static Corners of(const SampledImage& sampled, std::int32_t image,
                                                 const Bilinear<float>& at) {
        return from(sampled, top_left(sampled, image, at), at.present);
    }

    /// An aligned vector of each, zero where it is missing. `vector` points into pixel 0.
    __device__ __forceinline__ void load(const char* vector, std::int32_t pixel_bytes,
                                         uint4 (&values)[bilinear_corners]) const {
#pragma unroll
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            values[corner] =
                load_vector_unless_negative(numbers[corner], advanced(vector, numbers[corner], pixel_bytes));
        }
    }
};

struct alignas(16) CornerWeights {
    float of[bilinear_corners];

    __device__ __forceinline__ static CornerWeights with_mask(const Bilinear<float>& at, float mask) {
        return {{at.weight(0, mask), at.weight(1, mask), at.weight(2, mask), at.weight(3, mask)}};
    }
};

struct PlacedSample {
    Corners corners;
    CornerWeights weights;

    __device__ __forceinline__ static PlacedSample of(const SampledImage& sampled, Pixel pixel, int tap,
                                                      Displacement by) {
        const Bilinear<float> at = place_sample(sampled, pixel, tap, by);
        return {Corners::of(sampled, pixel.image, at), CornerWeights::with_mask(at, by.mask)};
    }
};

template <class T> __device__ __forceinline__ float add_products(float sum, const Widened<T>& a, uint4 b) {
    const auto other = Widened<T>::of(b);
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        sum = fused(a.values[i], other.values[i], sum);
    }
    return sum;
}

__device__ __forceinline__ void store_if_wanted(const ImageView& view, Pixel pixel, int channel, float value) {
    if (view.data != nullptr) {
        store(view.data, view.dtype, view.offset(pixel, channel), value);
    }
}

__device__ __forceinline__ void store_field_gradients(const FieldGradients& fields, const SampleLayout& layout,
                                                      Pixel pixel, int group, int tap, SampleGradient<float> gradient) {
    store_if_wanted(fields.offset, pixel, layout.dy_channel(group, tap), gradient.dy);
    store_if_wanted(fields.offset, pixel, layout.dx_channel(group, tap), gradient.dx);
    store_if_wanted(fields.mask, pixel, layout.mask_channel(group, tap), gradient.mask);
}

template <class T>
__device__ __forceinline__ void store_vector(const ImageView& view, Pixel pixel, int channel, uint4 vector) {
    T* first = static_cast<T*>(view.data) + view.offset(pixel, channel);
    if (view.aligned) {
        *reinterpret_cast<uint4*>(first) = vector;
        return;
    }
    const auto whole = bit_cast<Vector<T>>(vector);
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        first[i * view.channel_stride] = whole.values[i];
    }
}

} // namespace convoy::cuda

#pragma once

#include "cuda/arch/vector_parts.cuh"
#include "cuda/arch/vectors.cuh"

namespace convoy::cuda {

__device__ __forceinline__ void store_vector_if(bool wanted, char* target, uint4 vector) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(target),
                 "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w), "r"(std::uint32_t{wanted})
                 : "memory");
}

/// The first `count` values of a vector, at an address that need only be even. Slow, and small.
__device__ __forceinline__ void store_unaligned(char* target, uint4 vector, int count) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
        reinterpret_cast<std::uint16_t*>(target)[i] = static_cast<std::uint16_t>(vector.x);
        vector = {__funnelshift_r(vector.x, vector.y, 16), __funnelshift_r(vector.y, vector.z, 16),
                  __funnelshift_r(vector.z, vector.w, 16), vector.w >> 16};
    }
}

/// All ones in each half that holds a NaN.
template <class T> __device__ __forceinline__ std::uint32_t nan_halves(std::uint32_t pair) {
    if constexpr (std::is_same_v<T, Float16>) {
        asm("set.nan.u32.f16x2 %0, %0, %0;" : "+r"(pair));
    } else {
        asm("set.nan.u32.bf16x2 %0, %0, %0;" : "+r"(pair));
    }
    return pair;
}

/// Where a lane's share of a tile lies in an image: a vector of each 32 channels, for each of its pixels.
template <int Rows> struct LanePlace {
    std::int32_t pixels[Rows]; ///< Their numbers, negative for none.
    std::int32_t first_channel;
    std::int32_t channels; ///< From the first to the end of the tile or the image.

    __device__ __forceinline__ char* address(PixelRows image, int row, int vector) const {
        return const_cast<char*>(advanced(image.data + first_channel * 2, pixels[row], image.pixel_bytes)) +
               vector * 64;
    }
    /// How many of a vector's values exist. It may be negative.
    __device__ __forceinline__ int values(int vector) const { return min(channels - vector * 32, 8); }
};

/// That share. Each choice is made once for all of it, since a branch costs a lone warp more than a few stores do.
template <int Rows, int Count> struct LaneFragments {
    uint4 vectors[Rows][Count];

    template <class Action> __device__ __forceinline__ static void for_each(Action action) {
#pragma unroll
        for (int i = 0; i < Rows * Count; ++i) {
            action(i / Count, i % Count);
        }
    }

    /// Values that do not exist may be anything.
    __device__ __forceinline__ void load(PixelRows image, const LanePlace<Rows>& place) {
        if (is_aligned(image.data)) {
            for_each([&](int row, int i) {
                vectors[row][i] =
                    load_vector_if(place.pixels[row] >= 0 && place.values(i) > 0, place.address(image, row, i));
            });
        } else {
            for_each([&](int row, int i) {
                vectors[row][i] =
                    load_unaligned(place.address(image, row, i), place.pixels[row] >= 0 ? place.values(i) * 2 : 0);
            });
        }
    }

    __device__ __forceinline__ void store(PixelRows image, const LanePlace<Rows>& place) const {
        if (!is_aligned(image.data)) {
            for_each([&](int row, int i) {
                store_unaligned(place.address(image, row, i), vectors[row][i],
                                place.pixels[row] >= 0 ? place.values(i) : 0);
            });
            return;
        }
        for_each([&](int row, int i) {
            store_vector_if(place.pixels[row] >= 0 && place.values(i) == 8, place.address(image, row, i),
                            vectors[row][i]);
        });
        const int last = place.channels >> 5;
        if (place.channels > 0 && place.channels % 8 != 0 && place.values(last) < 8) {
#pragma unroll
            for (int row = 0; row < Rows; ++row) {
                uint4 vector = vectors[row][0];
#pragma unroll
                for (int i = 1; i < Count; ++i) {
                    vector = last >= i ? vectors[row][i] : vector;
                }
                store_part(place.address(image, row, last), vector, place.pixels[row] >= 0 ? place.values(last) : 0);
            }
        }
    }

    /// Zeroes the values that do not exist.
    __device__ __forceinline__ void trim(const LanePlace<Rows>& place) {
        for_each([&](int row, int i) { vectors[row][i] = first_bytes(vectors[row][i], place.values(i) * 2); });
    }

    /// Whether `moved` holds for any value of a pixel.
    template <class T>
    __device__ __forceinline__ bool moved_from(const LaneFragments& published, int row, float threshold) const {
        const std::uint32_t telling_bits = threshold > 0 ? 0 : ~0U;
        std::uint32_t differences = 0;
        float largest = 0; // It passes over NaN.
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            const uint4 fresh = vectors[row][i], old = published.vectors[row][i];
            const auto a = Widened<T>::of(fresh), b = Widened<T>::of(old);
            CONVOY_FOR_CHUNK (j) {
                largest = fmaxf(largest, fabsf(a.values[j] - b.values[j]));
            }
            const auto compare = [&](std::uint32_t x, std::uint32_t y) {
                const std::uint32_t x_nans = nan_halves<T>(x), y_nans = nan_halves<T>(y);
                differences |= (x_nans ^ y_nans) | ((x ^ y) & telling_bits & ~x_nans);
            };
            compare(fresh.x, old.x);
            compare(fresh.y, old.y);
            compare(fresh.z, old.z);
            compare(fresh.w, old.w);
        }
        return (largest > threshold) | (differences != 0);
    }
};

} // namespace convoy::cuda

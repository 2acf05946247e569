#include "cuda/runtime/layout_kernels.hpp"

#include "cuda/arch/vectors.cuh"

namespace convoy::cuda {
namespace {

constexpr int threads = 256;
/// A thread that turns planes takes a whole sector of a pixel.
constexpr int sector_vectors = 2;
constexpr int packed_values = 16;

template <class To, class From> __device__ __forceinline__ To converted(From value) {
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else {
        return widen(value);
    }
}

struct LayoutParams {
    ImageView pixels, other;
    std::int32_t pixel_count;
    Divisor channels, image_pixels, sectors;
};

/// A warp takes one sector of 32 pixels, so that it reads or writes runs of each plane.
template <class T, class Plane> struct Sector {
    __device__ __forceinline__ explicit Sector(const LayoutParams& p) {
        std::int32_t run = blockIdx.x * (threads / 32) + threadIdx.x / 32;
        const std::int32_t first = p.sectors.split(run) * sector_vectors * vector_values<T>;
        std::int32_t number = run * 32 + threadIdx.x % 32;
        channels = number < p.pixel_count ? p.channels.value() - first : 0;
        vectors =
            reinterpret_cast<Vector<T>*>(static_cast<T*>(p.pixels.data) + number * p.pixels.column_stride + first);
        const std::int32_t within = p.image_pixels.split(number);
        plane = static_cast<Plane*>(p.other.data) + p.other.offset({number, 0, 0}, first) + within;
    }

    std::int32_t channels; ///< From its first to the pixel's last.
    Vector<T>* vectors;
    Plane* plane;
};

template <class T> __global__ void __launch_bounds__(threads) planes_to_pixels(const __grid_constant__ LayoutParams p) {
    const Sector<T, const T> sector(p);
    await_earlier_kernels();
    Vector<T> vectors[sector_vectors];
#pragma unroll
    for (int i = 0; i < sector_vectors * vector_values<T>; ++i) {
        vectors[i / vector_values<T>].values[i % vector_values<T>] =
            i < sector.channels ? sector.plane[i * p.other.channel_stride] : T{};
    }
#pragma unroll
    for (int i = 0; i < sector_vectors; ++i) {
        if (i * vector_values<T> < sector.channels) {
            *reinterpret_cast<uint4*>(sector.vectors + i) = bit_cast<uint4>(vectors[i]);
        }
    }
}

template <class T, class To>
__global__ void __launch_bounds__(threads) pixels_to_planes(const __grid_constant__ LayoutParams p) {
    const Sector<T, To> sector(p);
    await_earlier_kernels();
    Vector<T> vectors[sector_vectors];
#pragma unroll
    for (int i = 0; i < sector_vectors; ++i) {
        vectors[i] = bit_cast<Vector<T>>(
            i * vector_values<T> < sector.channels ? *reinterpret_cast<const uint4*>(sector.vectors + i) : uint4{});
    }
#pragma unroll
    for (int i = 0; i < sector_vectors * vector_values<T>; ++i) {
        if (i < sector.channels) {
            sector.plane[i * p.other.channel_stride] =
                converted<To>(vectors[i / vector_values<T>].values[i % vector_values<T>]);
        }
    }
}

template <class T, class To>
__global__ void __launch_bounds__(threads) pack_pixels(const __grid_constant__ LayoutParams p) {
    const std::int32_t count = p.pixel_count * p.channels.value();
    const std::int32_t first = blockIdx.x * threads * packed_values + threadIdx.x;
    await_earlier_kernels();
    T values[packed_values];
#pragma unroll
    for (int i = 0; i < packed_values; ++i) {
        std::int32_t number = min(first + i * threads, count - 1);
        const std::int32_t channel = p.channels.split(number);
        values[i] = static_cast<const T*>(p.pixels.data)[number * p.pixels.column_stride + channel];
    }
#pragma unroll
    for (int i = 0; i < packed_values; ++i) {
        if (first + i * threads < count) {
            static_cast<To*>(p.other.data)[first + i * threads] = converted<To>(values[i]);
        }
    }
}

/// Whether each image's pixels, in order, lie `stride` apart.
bool has_even_pixels(const ImageView& view, const ImageSize& size, std::int64_t stride) {
    return (size.width == 1 || view.column_stride == stride) &&
           (size.height == 1 || view.row_stride == stride * size.width);
}

bool has_even_images(const ImageView& view, const ImageSize& size, std::int64_t stride) {
    return has_even_pixels(view, size, stride) &&
           (size.images == 1 || view.image_stride == stride * size.width * size.height);
}

bool suits(const ImageView& pixels, const ImageSize& size) {
    constexpr std::int64_t most_values = std::int64_t{1} << 30;
    return pixels.aligned && pixels.dtype != DType::float64 && has_even_images(pixels, size, pixels.column_stride) &&
           size.pixels() > 0 && size.channels > 0 && size.pixels() <= most_values / size.channels;
}

LayoutParams params_of(const ImageView& pixels, const ImageView& other, const ImageSize& size) {
    const auto bytes = static_cast<std::int32_t>(size.channels * size_of(pixels.dtype));
    return {pixels,
            other,
            static_cast<std::int32_t>(size.pixels()),
            Divisor(size.channels),
            Divisor(size.height * size.width),
            Divisor(divide_up(bytes, sector_vectors * vector_bytes))};
}

Grid sector_grid(const LayoutParams& p) {
    return {divide_up<unsigned>(divide_up(p.pixel_count, 32) * p.sectors.value(), threads / 32), threads};
}

} // namespace

bool launch_planes_to_pixels(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size) {
    if (!suits(to, size) || from.dtype != to.dtype || !has_even_pixels(from, size, 1)) {
        return false;
    }
    const LayoutParams p = params_of(to, from, size);
    with_kernel_type(to.dtype, [&](auto type) { start(launch, planes_to_pixels<decltype(type)>, sector_grid(p), p); });
    return true;
}

bool launch_unpacking(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size) {
    const bool to_planes = has_even_pixels(to, size, 1), widens = to.dtype != from.dtype;
    if (!suits(from, size) || (widens && to.dtype != DType::float32) ||
        !(to_planes || (to.channel_stride == 1 && has_even_images(to, size, size.channels)))) {
        return false;
    }
    const LayoutParams p = params_of(from, to, size);
    with_kernel_type(from.dtype, [&](auto type) {
        using T = decltype(type);
        if (to_planes) {
            start(launch, widens ? pixels_to_planes<T, float> : pixels_to_planes<T, T>, sector_grid(p), p);
        } else {
            start(launch, widens ? pack_pixels<T, float> : pack_pixels<T, T>,
                  {blocks_for(size.pixels() * size.channels, threads * packed_values), threads}, p);
        }
    });
    return true;
}

} // namespace convoy::cuda

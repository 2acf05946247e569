#pragma once

#include "cuda/gemm/gemm_kernel.cuh"
#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {

/// A sample's weights, for blending in float32.
template <class T> struct alignas(16) WideBlend {
    CornerWeights weights;

    __device__ __forceinline__ static WideBlend of(const CornerWeights& weights) { return {weights}; }

    __device__ __forceinline__ uint4 operator()(const uint4 (&values)[bilinear_corners]) const {
        auto sample = Widened<T>::of(values[0]);
#pragma unroll
        for (float& value : sample.values) {
            value *= weights.of[0];
        }
#pragma unroll
        for (int corner = 1; corner < bilinear_corners; ++corner) {
            sample.add(values[corner], weights.of[corner]);
        }
        return sample.rounded();
    }
};

/// The same in pairs of float16, which takes a quarter of the instructions, and rounds after each corner.
struct alignas(8) HalfBlend {
    __half2 top, bottom;

    __device__ __forceinline__ static HalfBlend of(const CornerWeights& weights) {
        return {__floats2half2_rn(weights.of[0], weights.of[1]), __floats2half2_rn(weights.of[2], weights.of[3])};
    }

    __device__ __forceinline__ std::uint32_t of_pairs(const std::uint32_t (&pairs)[bilinear_corners]) const {
        __half2 sum = __hmul2(bit_cast<__half2>(pairs[0]), __low2half2(top));
        sum = __hfma2(bit_cast<__half2>(pairs[1]), __high2half2(top), sum);
        sum = __hfma2(bit_cast<__half2>(pairs[2]), __low2half2(bottom), sum);
        return bit_cast<std::uint32_t>(__hfma2(bit_cast<__half2>(pairs[3]), __high2half2(bottom), sum));
    }

    __device__ __forceinline__ uint4 operator()(const uint4 (&values)[bilinear_corners]) const {
        const auto blend = [&](std::uint32_t uint4::*word) {
            return of_pairs({values[0].*word, values[1].*word, values[2].*word, values[3].*word});
        };
        return {blend(&uint4::x), blend(&uint4::y), blend(&uint4::z), blend(&uint4::w)};
    }
};

/// Samples the image straight into the GEMM's tile, so there is no column buffer.
///
/// With `SharesSamples`, all of a step's vectors have one sample for each pixel, which is placed once and passed on
/// through shared memory. The block's halves take turns: one reads a later step's offsets while the other places the
/// next step's. Otherwise each thread places its own.
/// `RowsAhead` is how many samples a thread has in flight beside the one that it blends, as its registers allow.
template <class T, bool SharesSamples, int RowsAhead = 1, class Blend = WideBlend<T>> class DeformLoader {
public:
    using Sources = DeformSources;
    static constexpr int stages = 2; ///< Its loads pass through registers, and the L1 cache needs the room.
    static constexpr int resident_blocks = 2;

    __device__ DeformLoader(const DeformSources& sources, const TileRow* rows, const DepthVector* vectors, int steps)
        : sources_(sources), rows_(rows), vectors_(vectors), steps_(steps) {
        if constexpr (SharesSamples) {
            read_ahead(half());
            if (half() == 0) {
                place_ahead(0);
            }
            __syncthreads();
        }
    }

    __device__ void load(std::uint32_t stage) {
        const DepthVector vector = vectors_[step_ * step_vectors + threadIdx.x % step_vectors];
        const char* first = sources_.sampled.image.data + vector.source * sources_.group_bytes + vector.channel_bytes;
        const int first_row = threadIdx.x / step_vectors;
        const std::uint32_t target = stage + vector_offset(first_row, threadIdx.x % step_vectors);
        if (SharesSamples && __all_sync(all_lanes, vector.bytes == vector_bytes && is_aligned(first))) {
            uint4 values[rows_per_thread][bilinear_corners];
            const auto fetch = [&](int i) {
                Corners(shared().corners[step_ % 2][first_row + i * rows_per_pass])
                    .load(first, sources_.sampled.image.pixel_bytes, values[i]);
            };
#pragma unroll
            for (int i = 0; i < RowsAhead; ++i) {
                fetch(i);
            }
            work_ahead();
#pragma unroll
            for (int i = 0; i < rows_per_thread; ++i) {
                if (i + RowsAhead < rows_per_thread) {
                    fetch(i + RowsAhead);
                }
                const Blend blend = shared().blends[step_ % 2][first_row + i * rows_per_pass];
                store_shared(target + i * rows_per_pass * step_bytes, blend(values[i]));
            }
        } else {
#pragma unroll 1
            for (int row = first_row; row < tile_pixels; row += rows_per_pass) {
                store_shared(target + (row - first_row) * step_bytes, any_vector(row, vector, first));
            }
            work_ahead();
        }
        ++step_;
    }

private:
    struct SharedSamples {
        Corners corners[2][tile_pixels];
        Blend blends[2][tile_pixels];
    };

    __device__ static SharedSamples& shared() {
        __shared__ SharedSamples samples;
        return samples;
    }
    __device__ static unsigned half() { return threadIdx.x / tile_pixels; }

    /// Also one that is short, or misaligned.
    __device__ uint4 any_vector(int row, const DepthVector& vector, const char* first) const {
        Corners corners;
        Blend blend;
        if constexpr (SharesSamples) {
            corners = shared().corners[step_ % 2][row];
            blend = shared().blends[step_ % 2][row];
        } else {
            const PlacedSample sample = place(row, vector, read(row, vector));
            corners = sample.corners;
            blend = Blend::of(sample.weights);
        }
        uint4 values[bilinear_corners];
        corners.load_any(first, sources_.sampled.image.pixel_bytes, vector.bytes, values);
        return first_bytes(blend(values), vector.bytes);
    }

    __device__ RawDisplacement<T> read(int row, const DepthVector& vector) const {
        Pixel pixel = rows_[row].pixel;
        pixel.image = max(pixel.image, 0);
        return GroupDisplacements<T>(sources_.sampled, pixel, vector.source).read(sources_.tap_of(vector));
    }

    __device__ PlacedSample place(int row, const DepthVector& vector, RawDisplacement<T> raw) const {
        const Pixel pixel = rows_[row].pixel;
        Displacement by = raw.decoded(sources_.sampled.field);
        by.dy = pixel.image < 0 ? NAN : by.dy; // An unused row samples nothing.
        return PlacedSample::of(sources_.sampled, pixel, sources_.tap_of(vector), by);
    }

    __device__ void work_ahead() {
        if constexpr (SharesSamples) {
            half() != step_ % 2 ? place_ahead(step_ + 1) : read_ahead(step_ + 2);
        }
    }

    __device__ void read_ahead(unsigned step) {
        if (step < steps_) {
            raw_ = read(threadIdx.x % tile_pixels, vectors_[step * step_vectors]);
        }
    }

    __device__ void place_ahead(unsigned step) const {
        if (step < steps_) {
            const int row = threadIdx.x % tile_pixels;
            const PlacedSample sample = place(row, vectors_[step * step_vectors], raw_);
            shared().corners[step % 2][row] = sample.corners;
            shared().blends[step % 2][row] = Blend::of(sample.weights);
        }
    }

    const DeformSources& sources_;
    const TileRow* rows_;
    const DepthVector* vectors_;
    unsigned steps_, step_ = 0;
    RawDisplacement<T> raw_{};
};

} // namespace convoy::cuda

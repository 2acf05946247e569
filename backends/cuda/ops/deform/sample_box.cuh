#pragma once

// The box of input that most of a patch's samples fall in, as it lies in shared memory: a step of channels for each
// pixel, and zeros past the image's borders.

#include "cuda/arch/shared_memory.cuh"
#include "cuda/ops/deform/samples.cuh"

namespace convoy::cuda {

/// What stands for the offset of a sample that is not in the box.
inline constexpr std::int32_t outside_image = -1, beyond_box = -2;

/// The box's first pixel, from the patch's.
__device__ __forceinline__ Pixel box_corner(const DeformSources& sources, Pixel first) {
    const Window& window = sources.sampled.field.layout.window;
    return {first.image, tap_position(window.rows, first.row, 0) - sources.box.margin,
            tap_position(window.columns, first.column, 0) - sources.box.margin};
}

/// The bytes from the box's start to a sample's top left corner, or one of the above.
__device__ __forceinline__ std::int32_t offset_in_box(const SampleBox& box, Pixel corner, const Bilinear<float>& at) {
    const std::uint32_t row = at.row - corner.row, column = at.column - corner.column;
    const bool near = row < box.height - 1 && column < box.width - 1;
    return !at.inside() ? outside_image
           : near       ? static_cast<std::int32_t>(row * box.pitch + column * step_bytes)
                        : beyond_box;
}

/// A thread keeps to one vector of one column. `RowGroups` equal parts of the block take the rows in turn.
template <int Threads, int RowGroups>
__device__ __forceinline__ void start_loading_box(const DeformSources& sources, Pixel corner, const char* channels,
                                                  std::uint32_t first) {
    const SampledImage& sampled = sources.sampled;
    const Window& window = sampled.field.layout.window;
    const SampleBox& box = sources.box;
    const unsigned thread = RowGroups > 1 ? threadIdx.x % (Threads / RowGroups) : threadIdx.x;
    const int row_group = RowGroups > 1 ? threadIdx.x / (Threads / RowGroups) : 0;
    const int vector = thread % step_vectors * vector_bytes;
    const std::int32_t column = corner.column + thread / step_vectors;
    const std::uint32_t height = is_inside(window.columns, column) ? window.rows.input : 0;
    const std::int64_t pitch = std::int64_t{sampled.image.pixel_bytes} * window.columns.input;
    const char* source = channels + vector + (corner.image * window.rows.input + corner.row + row_group) * pitch +
                         std::int64_t{column} * sampled.image.pixel_bytes;
    std::uint32_t target = first + row_group * box.pitch + thread * vector_bytes;
    const auto for_each_row = [&](auto copy) {
#pragma unroll 1
        for (int row = corner.row + row_group; row < corner.row + box.height;
             row += RowGroups, target += RowGroups * box.pitch, source += RowGroups * pitch) {
            static_cast<std::uint32_t>(row) < height ? copy() : store_shared(target, {});
        }
    };
    if (thread < box.width * step_vectors) {
        is_aligned(source) ? for_each_row([&] { cp_async_cg(target, source); })
                           : for_each_row([&] { copy_unaligned(target, source, vector_bytes); });
    }
}

/// Another lane's value of a struct of whole words. The whole warp calls this.
template <class Value> __device__ __forceinline__ Value from_lane(const Value& value, int lane) {
    struct Words {
        std::uint32_t of[sizeof(Value) / 4];
    };
    auto words = bit_cast<Words>(value);
#pragma unroll
    for (std::uint32_t& word : words.of) {
        word = __shfl_sync(all_lanes, word, lane);
    }
    return bit_cast<Value>(words);
}

/// A sample that one lane of a warp has placed, and that other lanes read vectors of.
class SharedSample {
public:
    SharedSample() = default;
    __device__ __forceinline__ SharedSample(const DeformSources& sources, Pixel corner, const Bilinear<float>& at)
        : offset_(offset_in_box(sources.box, corner, at)), top_(Corners::top_left(sources.sampled, corner.image, at)) {
        offset_ = offset_ >= 0 ? offset_ : ~at.present;
    }

    /// Call it once, before a barrier.
    __device__ __forceinline__ static void prepare() {
        if (threadIdx.x < 2 * step_vectors) {
            zeros()[threadIdx.x] = {};
        }
    }

    __device__ __forceinline__ bool is_beyond_box() const { return offset_ < outside_image; }

    /// The whole warp calls this. Each lane gets the vectors at `offsets` in the step, of the sample of lane `owner`.
    /// `any_beyond` says whether some lane's may be beyond the box.
    template <int Vectors>
    __device__ __forceinline__ void load(const DeformSources& sources, const char* channels, std::uint32_t box,
                                         int owner, bool any_beyond, const int (&offsets)[Vectors],
                                         uint4 (&values)[Vectors][bilinear_corners]) const {
        const std::int32_t offset = __shfl_sync(all_lanes, offset_, owner);
        const std::uint32_t top = offset >= 0 ? box + offset : shared_address(zeros());
        const std::uint32_t bottom = offset >= 0 ? top + sources.box.pitch : top;
#pragma unroll
        for (int vector = 0; vector < Vectors; ++vector) {
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                values[vector][corner] =
                    load_shared((corner < 2 ? top : bottom) + offsets[vector] + corner % 2 * step_bytes);
            }
        }
        if (any_beyond && __any_sync(all_lanes, offset < outside_image)) {
            const Corners corners = Corners::from(sources.sampled, __shfl_sync(all_lanes, top_, owner), ~offset);
#pragma unroll
            for (int vector = 0; vector < Vectors; ++vector) {
                if (offset < outside_image) {
                    corners.load(channels + offsets[vector], sources.sampled.image.pixel_bytes, values[vector]);
                }
            }
        }
    }

private:
    __device__ __forceinline__ static uint4* zeros() {
        __shared__ __align__(step_bytes) uint4 pixels[2 * step_vectors];
        return pixels;
    }

    std::int32_t offset_; ///< In the box, or else the complement of `Bilinear::present`.
    std::int32_t top_;
};

} // namespace convoy::cuda

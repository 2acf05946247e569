#pragma once

#include "cuda/deform/deform_params.hpp"
#include "cuda/pieces.cuh"

namespace convoy::cuda {

struct Displacement {
    float dy, dx, mask;
};

/// These two are `SampleField::at`, cut where a kernel can hide the loads, and without its divisions.
template <class T>
__device__ __forceinline__ Displacement read_displacement(const SampleField& field, Pixel pixel, int group, int tap) {
    const auto read = [&](const ImageView& view, std::int32_t channel) {
        const std::int64_t offset = view.offset(pixel, channel);
        return view.dtype == DType::float32 ? static_cast<const float*>(view.data)[offset]
                                            : widen(static_cast<const T*>(view.data)[offset]);
    };
    const SampleLayout& layout = field.layout;
    return {read(field.offset, layout.dy_channel(group, tap)), read(field.offset, layout.dx_channel(group, tap)),
            field.mask.data != nullptr ? read(field.mask, layout.mask_channel(group, tap)) : 1};
}

__device__ __forceinline__ Bilinear<float> place_sample(const SampledImage& sampled, Pixel pixel, int tap,
                                                        Displacement by) {
    const SampleLayout& layout = sampled.field.layout;
    const auto& [rows, columns] = layout.window;
    std::int32_t outer = tap + (layout.aggregates && tap >= layout.removed_tap ? 1 : 0);
    const std::int32_t inner = sampled.inner_taps.split(outer);
    const Tap place = layout.aggregates ? Tap{inner, outer} : Tap{outer, inner};
    if (layout.aggregates && layout.scale != 1) {
        by.dy = scaled_displacement(by.dy, layout.scale, place.row, rows.taps, rows.dilation);
        by.dx = scaled_displacement(by.dx, layout.scale, place.column, columns.taps, columns.dilation);
    }
    return locate(tap_position(rows, pixel.row, place.row), tap_position(columns, pixel.column, place.column), by.dy,
                  by.dx, rows.input, columns.input);
}

/// Where a sample's four pixels are.
struct Corners {
    std::int32_t first; ///< The number of the top left one, which may be just outside.
    std::uint32_t present;

    __device__ __forceinline__ static Corners of(const SampledImage& sampled, std::int32_t image,
                                                 const Bilinear<float>& at) {
        const Window& window = sampled.field.layout.window;
        return {(image * window.rows.input + at.row) * window.columns.input + at.column, at.present};
    }

    __device__ __forceinline__ Corners from_lane(int lane, int team_lanes) const {
        return {__shfl_sync(all_lanes, first, lane, team_lanes), __shfl_sync(all_lanes, present, lane, team_lanes)};
    }

    /// One piece of each, zero where it is missing. `piece` points into pixel 0. Past `bytes`, they may hold anything.
    template <bool MayBeUnaligned>
    __device__ __forceinline__ void load(const SampledImage& sampled, const char* piece, int bytes,
                                         uint4 (&values)[bilinear_corners]) const {
        const std::int32_t pixel_bytes = sampled.image.pixel_bytes;
        const char* top = piece + std::int64_t{first} * pixel_bytes;
        const char* bottom = top + std::int64_t{sampled.field.layout.window.columns.input} * pixel_bytes;
        const char* sources[] = {top, top + pixel_bytes, bottom, bottom + pixel_bytes};
        if (!MayBeUnaligned || is_aligned(piece)) {
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                values[corner] = load_piece_if((present >> corner & 1U) != 0, sources[corner]);
            }
        } else {
#pragma unroll
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                values[corner] = load_unaligned(sources[corner], (present >> corner & 1U) != 0 ? bytes : 0);
            }
        }
    }
};

struct WeightedCorners {
    Corners corners;
    float weights[bilinear_corners];

    __device__ __forceinline__ static WeightedCorners of(const SampledImage& sampled, std::int32_t image,
                                                         const Bilinear<float>& at, float mask) {
        return {Corners::of(sampled, image, at),
                {at.weight(0, mask), at.weight(1, mask), at.weight(2, mask), at.weight(3, mask)}};
    }

    __device__ __forceinline__ WeightedCorners from_lane(int lane, int team_lanes) const {
        const auto weight = [&](int corner) { return __shfl_sync(all_lanes, weights[corner], lane, team_lanes); };
        return {corners.from_lane(lane, team_lanes), {weight(0), weight(1), weight(2), weight(3)}};
    }
};

} // namespace convoy::cuda

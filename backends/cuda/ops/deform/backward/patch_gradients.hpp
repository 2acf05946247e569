#pragma once

// Hopper's gradients of a deformable convolution in a 16-bit type. Like its forward, they sample a box around a patch.

#include "cuda/gemm/weight_gradient_params.hpp"
#include "cuda/ops/deform/deform_params.hpp"

namespace convoy::cuda {

/// For each corner of a sample, the sum over a step's channels of its values times the sample's gradients.
struct alignas(16) CornerSums {
    float of[bilinear_corners];
};

struct PatchGradientParams {
    DeformSources sources;
    PixelTiles tiles;
    PixelRows gradient; ///< Of the output.
    std::int32_t filters;
    Divisor channel_steps, group_steps; ///< Of the image, and of an offset group.
    const char* weights;                ///< [step of channels][tap][step of filters]
    PixelRows columns;                  ///< Takes the `SampleGradients`, if it has data.
    CornerSums* sums;
    FieldGradients fields;

    /// The pixels' sums follow it.
    CONVOY_PORTABLE std::int64_t first_sum(int step, int tap) const {
        return (step * sources.sampled.field.layout.taps + tap) * tiles.target.size.pixels();
    }
};

/// Takes a block for each patch and step of channels, with two taps' weights and the box in shared memory. Null for a
/// count of steps that it is not built for.
KernelFunction<PatchGradientParams> patch_sample_gradient_kernel(DType dtype, int filter_steps);
/// From the sums of that kernel.
void launch_field_gradients(const Launch& launch, const PatchGradientParams& params, DType dtype);

struct PatchWeightGradient {
    static constexpr int taps = 3, threads = taps * 128, filters = gradient_filter_bytes / 2, round_pixels = 32;
    static constexpr int gradient_bytes = tile_pixels * gradient_filter_bytes;
    /// Two tiles of the output's gradient, and two rounds of samples for each tap. Two boxes follow them.
    static constexpr int fixed_bytes = 2 * gradient_bytes + taps * 2 * round_pixels * step_bytes;
    /// What is left of Hopper's 227 KiB. No such box is too wide for half of the threads to load a row.
    static constexpr int most_box_pixels = ((226 << 10) - fixed_bytes) / 2 / step_bytes;
};

const void* patch_weight_gradient_kernel(DType dtype);

} // namespace convoy::cuda

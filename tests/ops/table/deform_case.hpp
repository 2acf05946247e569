#pragma once

#include "ops/table/conv_case.hpp"

#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>

namespace convoy::cases {

enum class Offsets {
    scattered,  ///< Most within a few pixels, some whole, and some across the image or out of it.
    converging, ///< Every sample of an image lands among the same four pixels. Not for large cases.
    normal,     ///< With the layer's deviation, for benchmarks. Masks are from 0 to 1, unless they are packed.
};

struct DeformLayer {
    ConvLayer conv; ///< One image, and no residual.
    std::int64_t offset_groups = 1;
    bool mask = true;
    bool float32_fields = false; ///< The offset and the mask are float32 whatever the image.
    Offsets offsets = Offsets::scattered;
    std::int64_t deviation = 2; ///< Of normal offsets, in pixels.
};

enum class Packing { separate, packed, padded };

struct AggregateLayer {
    std::int64_t groups = 1, width = 16;
    Size2d size = 8;
    Packing packing = Packing::padded;
    std::int64_t batch = 1;
    Size2d kernel = 3;
    Size2d stride = 1;
    std::optional<Padding2d> padding; ///< Unset: half the dilated kernel.
    Size2d dilation = 1;
    float scale = 1;
    bool remove_center = false;
    bool float32_fields = false;
    Offsets offsets = Offsets::scattered;
};

Case deform_case(const DeformLayer& layer);
Case aggregate_case(const AggregateLayer& layer);

// A leaky activation's slope should be a half, which keeps whole numbers exact in bfloat16.
Case conv_backward_case(const ConvLayer& layer, Conv2dGradients wanted = {});
Case deform_backward_case(const DeformLayer& layer, DeformConv2dGradients wanted = {});
Case aggregate_backward_case(const AggregateLayer& layer, DeformAggregateGradients wanted = {});

} // namespace convoy::cases

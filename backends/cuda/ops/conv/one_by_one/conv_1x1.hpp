#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// A warp multiplies `unit_pixels` pixels by `unit_filters` filters, in rounds of `round_bytes` of each pixel.
struct Conv1x1Shape {
    static constexpr int unit_pixels = 16, unit_filters = 32, round_bytes = 64;

    DType dtype;
    std::int32_t channels, filters;

    CONVOY_PORTABLE std::int32_t channel_bytes() const { return channels * static_cast<std::int32_t>(size_of(dtype)); }
    CONVOY_PORTABLE std::int32_t rounds() const { return divide_up(channel_bytes(), +round_bytes); }
    CONVOY_PORTABLE std::int32_t filter_groups() const { return divide_up(filters, +unit_filters); }
    CONVOY_PORTABLE std::int64_t weight_bytes() const {
        return std::int64_t{filter_groups()} * rounds() * unit_filters * round_bytes;
    }
    /// The weights, and after them the biases.
    CONVOY_PORTABLE std::int64_t packed_bytes() const { return weight_bytes() + filter_groups() * unit_filters * 4; }
};

/// All its views are numbered.
struct Conv1x1Params {
    PixelPartition partition;
    PixelRows input;
    StagedConstants packed;
    std::int32_t channel_bytes, rounds, biases_at;
    Divisor filter_groups;
    ConvEpilogue epilogue;
};

KernelFunction<Conv1x1Params> conv_1x1_kernel(DType dtype);

} // namespace convoy::cuda

#pragma once

#include "cuda/weights/weight_packing.hpp"

#include <convoy/core/op.hpp>

#include <optional>
#include <vector>

namespace convoy::cuda {

using MapAxis = std::vector<MapEntry>;

/// Where each value of one operand goes in a kernel's packed weights. Rows are usually filters, and columns the depth.
/// The map grows with the sum of the two, not with their product.
struct WeightMap {
    std::optional<std::size_t> input; ///< Among the op's. Unset, all is padding.
    std::int64_t offset = 0;          ///< In bytes. The targets count from there.
    PackedFormat format;
    /// Of each group in turn. In a 16-bit format, columns 2i and 2i + 1 must go to one 32-bit word.
    MapAxis rows = {{0, 0}}, columns;
    std::int32_t groups = 1;
    /// If set, each float32 is split as the right factor of a `SplitFloat`, whose bracket goes this much further on.
    std::int32_t bracket_bytes = 0;
};

/// One digit of an index, and the distance in the target between its values.
struct Digit {
    std::int64_t size, target_stride;
};

/// Scatters `count` indices that lie `source_stride` apart. Each is split into `digits`, the lowest first, and the
/// indices from `count` up to the product of their sizes are padding.
MapAxis scattered_axis(std::int64_t count, std::int64_t source_stride, std::initializer_list<Digit> digits);
/// `times` copies of an axis, each a step further on.
MapAxis repeated_axis(const MapAxis& axis, std::int64_t times, MapEntry step);
/// The taps of an [O, I, H, W] weight, row by row.
MapAxis taps_axis(const TensorDesc& weight, std::int64_t target_stride);

/// Keeps a bias as float32, or writes zeros when there is none. The sources of `filters` are filter numbers.
WeightMap bias_map(Descs inputs, std::optional<std::size_t> bias, std::int64_t offset, MapAxis filters);

} // namespace convoy::cuda

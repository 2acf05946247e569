#pragma once

#include "reference/math/scalar.hpp"

namespace convoy::portable {

/// Corner 0 is top left, 1 top right, 2 bottom left and 3 bottom right.
inline constexpr int bilinear_corners = 4;

/// The four pixels around a displaced position.
template <class Real> struct Bilinear {
    std::int32_t row = 0, column = 0; ///< Of corner 0, from -1.
    Real down = 0, right = 0;         ///< The position's distance from corner 0, from 0 to 1.
    std::uint32_t present = 0;        ///< A bit for each corner that the image has. None for a sample outside.

    CONVOY_PORTABLE bool inside() const { return present != 0; }
    CONVOY_PORTABLE bool has(int corner) const { return (present >> corner & 1U) != 0; }
    CONVOY_PORTABLE std::int32_t row_of(int corner) const { return row + (corner >> 1); }
    CONVOY_PORTABLE std::int32_t column_of(int corner) const { return column + (corner & 1); }

    /// +0 for a missing corner, whatever the mask.
    CONVOY_PORTABLE Real weight(int corner, Real mask = 1) const {
        return has(corner) ? row_weight(corner) * column_weight(corner) * mask : 0;
    }
    /// The derivatives of `weight(corner)` by the position's row and column.
    CONVOY_PORTABLE Real row_slope(int corner) const {
        return !has(corner) ? 0 : (corner & 2) != 0 ? column_weight(corner) : -column_weight(corner);
    }
    CONVOY_PORTABLE Real column_slope(int corner) const {
        return !has(corner) ? 0 : (corner & 1) != 0 ? row_weight(corner) : -row_weight(corner);
    }

    CONVOY_PORTABLE Real row_weight(int corner) const { return (corner & 2) != 0 ? down : 1 - down; }
    CONVOY_PORTABLE Real column_weight(int corner) const { return (corner & 1) != 0 ? right : 1 - right; }
};

/// The sample at (row + dy, column + dx) of a height by width image. It is outside beyond the open range
/// (-1, height) x (-1, width), and when a displacement is NaN. The whole and fractional parts are never added in
/// floating point, so a small displacement counts in full at any position.
template <class Real>
CONVOY_PORTABLE Bilinear<Real> locate(std::int32_t row, std::int32_t column, Real dy, Real dx, std::int32_t height,
                                      std::int32_t width) {
    constexpr Real beyond_any_image = 0x1p30;
    if (!(std::fabs(dy) < beyond_any_image && std::fabs(dx) < beyond_any_image)) {
        return {};
    }
    const Real whole_dy = std::floor(dy);
    const Real whole_dx = std::floor(dx);
    row += static_cast<std::int32_t>(whole_dy);
    column += static_cast<std::int32_t>(whole_dx);
    const Real down = dy - whole_dy;
    const Real right = dx - whole_dx;
    if (row < (down > 0 ? -1 : 0) || row >= height || column < (right > 0 ? -1 : 0) || column >= width) {
        return {};
    }
    const std::uint32_t rows = (row >= 0 ? 0b0011U : 0U) | (row + 1 < height ? 0b1100U : 0U);
    const std::uint32_t columns = (column >= 0 ? 0b0101U : 0U) | (column + 1 < width ? 0b1010U : 0U);
    return {row, column, down, right, rows & columns};
}

/// How far an aggregation moves tap `tap` of `taps` along an axis from its plain position. At a scale of 1, `offset`.
template <class Real>
CONVOY_PORTABLE Real scaled_displacement(Real offset, Real scale, std::int32_t tap, std::int32_t taps,
                                         std::int32_t dilation) {
    const std::int32_t from_centre = tap * dilation - (taps - 1) * dilation / 2;
    return fused(offset, scale, static_cast<Real>(from_centre) * (scale - 1));
}

/// The corners' values, +0 where missing, combined in exact mode's order.
template <class Real>
CONVOY_PORTABLE Real blend(const Real (&values)[bilinear_corners], const Real (&weights)[bilinear_corners]) {
    return fused(values[3], weights[3],
                 fused(values[2], weights[2], fused(values[1], weights[1], values[0] * weights[0])));
}

template <class Real> struct SampleGradient { Real dy = 0, dx = 0, mask = 0; };

/// The gradients of a sample's offset and mask. `sums` has, for each corner, the sum over the channels of its values
/// times the sample's gradients; a missing corner's is ignored. `gain` is the mask times any offset scale.
template <class Real>
CONVOY_PORTABLE SampleGradient<Real> sample_gradient(const Bilinear<Real>& at, const Real (&sums)[bilinear_corners],
                                                     Real gain) {
    if (!at.inside()) {
        return {};
    }
    Real values[bilinear_corners], weights[bilinear_corners], by_row[bilinear_corners], by_column[bilinear_corners];
    CONVOY_UNROLL
    for (int corner = 0; corner < bilinear_corners; ++corner) {
        values[corner] = at.has(corner) ? sums[corner] : 0;
        weights[corner] = at.weight(corner);
        by_row[corner] = at.row_slope(corner);
        by_column[corner] = at.column_slope(corner);
    }
    return {blend(values, by_row) * gain, blend(values, by_column) * gain, blend(values, weights)};
}

} // namespace convoy::portable

#pragma once

#include "reference/deform/deform_formulas.hpp"

namespace convoy::portable {

/// Which samples of a deformable op touch a pixel of its image that changed.
struct SampledChanges {
    SampleLayout layout;
    ImageView offset;
    const std::uint32_t* changed; ///< The image's change mask.

    /// The positions along an axis that hold every corner of an output's samples, if they are few.
    struct Extent {
        CONVOY_PORTABLE Extent(const WindowAxis& axis, std::int32_t output, float largest_offset, float scale) {
            const std::int32_t span = (axis.taps - 1) * axis.dilation;
            const float farthest = largest_offset * std::fabs(scale) + static_cast<float>(span) * std::fabs(scale - 1);
            is_small = farthest + static_cast<float>(span) < 64;
            const std::int32_t margin = is_small ? static_cast<std::int32_t>(farthest) + 2 : 0;
            first = larger(tap_position(axis, output, 0) - margin, 0);
            last = smaller(tap_position(axis, output, 0) + span + margin, axis.input - 1);
        }

        std::int32_t first, last;
        bool is_small;
    };

    CONVOY_PORTABLE std::int32_t row_words() const { return divide_up(layout.window.columns.input, 32); }
    CONVOY_PORTABLE const std::uint32_t* row_of(std::int32_t image, std::int32_t row) const {
        return changed + (std::int64_t{image} * layout.window.rows.input + row) * row_words();
    }

    /// A quick test that settles most pixels: whether a change lies as near as the pixel's largest offset could reach.
    /// Several threads may share it, by taking every `row_step`th row.
    CONVOY_PORTABLE bool may_touch(Pixel pixel, float largest_offset, int first_row = 0, int row_step = 1) const {
        const Extent rows(layout.window.rows, pixel.row, largest_offset, layout.scale);
        const Extent columns(layout.window.columns, pixel.column, largest_offset, layout.scale);
        if (!rows.is_small || !columns.is_small) {
            return true;
        }
        for (std::int32_t word = columns.first / 32; word * 32 <= columns.last; ++word) {
            std::uint32_t bits = 0;
            for (std::int32_t row = rows.first + first_row; row <= rows.last; row += row_step) {
                bits |= row_of(pixel.image, row)[word];
            }
            if ((bits & ~0U << larger(columns.first - word * 32, 0)) << larger(word * 32 + 31 - columns.last, 0) != 0) {
                return true;
            }
        }
        return false;
    }

    /// A corner counts even when its weight is zero, since a NaN there reaches the result. `place` is the tap's.
    template <class Real>
    CONVOY_PORTABLE bool touches(Pixel pixel, std::int32_t group, std::int32_t tap, Tap place) const {
        const Bilinear<Real> at =
            layout.locate(pixel.row, pixel.column, place, offset.at<Real>(pixel, layout.dy_channel(group, tap)),
                          offset.at<Real>(pixel, layout.dx_channel(group, tap)));
        std::uint32_t bits = 0;
        CONVOY_UNROLL
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            if (at.has(corner)) {
                const auto column = static_cast<std::uint32_t>(at.column_of(corner));
                bits |= row_of(pixel.image, at.row_of(corner))[column / 32] >> column % 32;
            }
        }
        return (bits & 1U) != 0;
    }
};

} // namespace convoy::portable

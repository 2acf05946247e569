#pragma once

#include <convoy/net/model.hpp>

#include <optional>

namespace convoy::net {

/// A model cut down to a few rows of its input. Away from the cuts, it gives what the whole model gives.
struct Band {
    Model model;
    std::int64_t image_rows = 0; ///< Of the whole model's input.
    std::int64_t margin = 0;     ///< Input rows at each cut whose results are wrong.
    std::int64_t rows = 0;       ///< Input rows between the margins.
    std::int64_t alignment = 1;  ///< All of these, and where a band starts, are multiples of this.

    /// In rows of the whole model's input.
    struct Position {
        std::int64_t top = 0;   ///< Where the band starts.
        std::int64_t first = 0; ///< Where its `rows` good rows start.
    };
    /// Positions for successive audits. They cover the image evenly after any number of them.
    Position position(std::int64_t audit) const;
};

/// Unset unless all inputs and outputs are images, each layer treats all rows alike, and a band saves half the work.
std::optional<Band> band_of(const Model& model);

} // namespace convoy::net

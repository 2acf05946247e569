#pragma once

#include "graph/program.hpp"

#include <convoy/net/model.hpp>
#include <convoy/ops/decode_cells.hpp>

namespace convoy::net {

/// Some channels of a convolution's output.
struct ChannelSpan {
    Value value;
    std::int64_t first = 0;
    std::int64_t count = 0;
};

/// What the nodes after a detector's last convolutions compute.
struct RecognisedHead {
    struct Level {
        ChannelSpan classes, distances, extras;
    };

    detail::DecodeCellsOptions decoding;
    std::vector<Level> levels;
};

/// Finds where each field of the model's list comes from, and then checks on made-up numbers that `DecodeCells` gives
/// what the program's own nodes do. So it goes by what they compute, and not by how they are written.
std::optional<RecognisedHead> recognise_head(const Program& program, const Model& model);

} // namespace convoy::net

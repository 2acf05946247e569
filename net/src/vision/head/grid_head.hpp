#pragma once

#include "graph/program.hpp"

#include <convoy/net/model.hpp>
#include <convoy/ops/decode_cells.hpp>

namespace convoy::net {

/// A detector's head that `DecodeCells` can read from its last convolutions, in place of the nodes that make the
/// model's list of boxes.
struct GridHead {
    /// A convolution that keeps its image's size.
    struct Layer {
        Conv2dOptions options;
        HostTensor weight, bias;
    };
    /// Some channels of what the layers make of one of the program's taps. A cell's value is right once each layer has
    /// computed the pixels whose windows hold that cell.
    struct Branch {
        std::size_t tap = 0;
        std::vector<Layer> layers;
        std::int64_t first_channel = 0;
        std::int64_t channels = 0;
    };
    struct Level {
        Branch classes;             ///< It has no layers, since every cell needs them.
        std::vector<Branch> fields; ///< The distances, and the extras if there are any.
    };

    detail::DecodeCellsOptions decoding;
    std::vector<Level> levels;
    /// For each of the model's outputs but the list, its tap.
    std::vector<std::optional<std::size_t>> output_taps;
};

/// Adds the values that the head reads to the program's taps. Nothing, and no tap, if the model has no such head.
std::optional<GridHead> find_grid_head(Program& program, const Model& model);

} // namespace convoy::net

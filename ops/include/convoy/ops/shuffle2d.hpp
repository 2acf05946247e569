#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

/// Where an output value comes from: a channel, and a pixel within the input block.
struct ShuffleSource {
    std::int32_t channel = 0;
    std::int32_t row = 0;
    std::int32_t column = 0;
};

struct Shuffle2dOptions {
    std::int64_t input_block = 1;
    std::int64_t output_block = 1;
    /// Indexed [row in the output block][column in the output block][output channel].
    std::vector<ShuffleSource> sources;
};

/// Turns each square block of input pixels into a square block of output pixels by a table: space to depth, depth to
/// space, and any choice or order of channels. It copies bits.
class Shuffle2d final : public OpWith<Shuffle2dOptions> {
public:
    static constexpr const char* op_name = "shuffle2d";
    using OpWith::OpWith;

    /// Output channel `(row * block + column) * channels + c` is channel c of that pixel of the block.
    static Shuffle2d space_to_depth(std::int64_t channels, std::int64_t block);

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    OpTraits traits() const override { return {.moves_data = true}; }
};

} // namespace convoy

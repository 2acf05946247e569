#include <convoy/ops/shuffle2d.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

Shuffle2d Shuffle2d::space_to_depth(std::int64_t channels, std::int64_t block) {
    require(channels >= 1 && block >= 1 && block <= max_extent / channels / block, op_name, ": cannot move blocks of ",
            block, " by ", block, " pixels into ", channels, " channels");
    Shuffle2dOptions options{.input_block = block};
    for (std::int32_t cell = 0, side = static_cast<std::int32_t>(block); cell < side * side; ++cell) {
        for (std::int32_t channel = 0; channel < channels; ++channel) {
            options.sources.push_back({channel, cell / side, cell % side});
        }
    }
    return Shuffle2d(std::move(options));
}

std::vector<TensorDesc> Shuffle2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 1);
    require_image(op_name, inputs[0]);
    const auto& [from, to, sources] = options();
    const Shape& shape = inputs[0].shape;
    require(from >= 1 && shape[2] % from == 0 && shape[3] % from == 0, op_name, ": blocks of ", from,
            " pixels do not tile ", inputs[0]);
    require(to >= 1 && to <= max_extent && !sources.empty() && std::ssize(sources) % (to * to) == 0, op_name, ": ",
            sources.size(), " sources do not fill output blocks of ", to, " pixels");
    for (const ShuffleSource& source : sources) {
        require(source.channel >= 0 && source.channel < shape[1] && source.row >= 0 && source.row < from &&
                    source.column >= 0 && source.column < from,
                op_name, ": channel ", source.channel, " at (", source.row, ", ", source.column,
                ") is not in a block of ", from, " pixels of ", inputs[0]);
    }
    TensorDesc output = laid_out_like(
        inputs[0], {shape[0], std::ssize(sources) / (to * to), shape[2] / from * to, shape[3] / from * to});
    require_image(op_name, output);
    return {std::move(output)};
}

std::optional<Reach> Shuffle2d::reach(Descs inputs, std::size_t /*input*/) const {
    const auto block = static_cast<std::int32_t>(options().input_block);
    const auto axis = [&](std::int64_t input_size) {
        AxisReach reach;
        for (std::int32_t first = 0; first < input_size; first += block) {
            reach.spans.insert(reach.spans.end(), options().output_block, {first, block});
        }
        return reach;
    };
    return Reach{axis(inputs[0].shape[2]), axis(inputs[0].shape[3])};
}

} // namespace convoy

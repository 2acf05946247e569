#include <convoy/ops/concat.hpp>

#include <convoy/ops/geometry.hpp>

namespace convoy {

std::vector<TensorDesc> Concat::outputs(Descs inputs) const {
    const std::int64_t channels = concatenated_channels(op_name, inputs);
    const Shape& first = inputs[0].shape;
    return {laid_out_like(inputs[0], {first[0], channels, first[2], first[3]})};
}

std::optional<Reach> Concat::reach(Descs inputs, std::size_t input) const {
    return pointwise_reach(inputs[input].shape, inputs[input].shape);
}

} // namespace convoy

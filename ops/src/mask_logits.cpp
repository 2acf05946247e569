#include <convoy/ops/mask_logits.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {

std::vector<TensorDesc> MaskLogits::outputs(Descs inputs) const {
    constexpr std::int64_t most_places = std::int64_t{1} << 24; // Float32 holds every index up to here.
    require_input_count(op_name, inputs, 2);
    const TensorDesc &prototypes = inputs[0], &tiles = inputs[1];
    require_floating(op_name, prototypes);
    require(prototypes.rank() == 4 && prototypes.elements() > 0 && std::ranges::max(prototypes.shape) <= most_places,
            op_name, ": the prototypes are [N, C, H, W], each from 1 to ", most_places, ", not ", prototypes);
    require(tiles.dtype == DType::float32 && tiles.rank() == 2 && tiles.shape[1] == first_weight + prototypes.shape[1],
            op_name, ": the tiles are float32 [count, ", first_weight + prototypes.shape[1], "], not ", tiles);
    return {TensorDesc::contiguous(prototypes.dtype == DType::float64 ? DType::float64 : DType::float32,
                                   {tiles.shape[0], tile_side, tile_side})};
}

} // namespace convoy

#include "cuda/gemm/tiled_weights.hpp"

namespace convoy::cuda {

TiledWeights::TiledWeights(CudaPlan& plan, const Problem& problem, const GemmShape& shape, const Depth& depth,
                           WeightPacking layout) {
    layout.order = shape.weight_order;
    layout.dtype = problem.inputs[0].dtype;
    layout.groups = shape.groups;
    layout.group_filters = shape.group_filters;
    layout.filter_tiles = divide_up(shape.group_filters, layout.tile_filters);
    layout.steps = depth.steps;
    const std::int64_t padded_filters = std::int64_t{shape.groups} * layout.filter_tiles * layout.tile_filters;
    biases_offset_ = padded_filters * depth.steps * step_bytes;
    const auto pack = [layout, vectors = upload_table(plan.device(), depth.weights), biases = biases_offset_](
                          const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
        WeightPacking packing = layout;
        packing.weight = data_of(weight);
        packing.bias = bias ? channel_view_of(bias) : ImageView();
        packing.vectors = vectors.data<WeightVector>();
        packing.weights = static_cast<char*>(packed);
        packing.biases = reinterpret_cast<float*>(packing.weights + biases);
        launch_weight_packing(launch, packing);
    };
    packed_ = {plan, problem, shape.weight, shape.bias, biases_offset_ + padded_filters * std::int64_t{sizeof(float)},
               pack};
}

std::pair<const char*, const float*> TiledWeights::get(const Launch& launch, const Inputs& inputs,
                                                       const Arguments& arguments) const {
    const auto* weights = reinterpret_cast<const char*>(packed_.get(launch, inputs, arguments));
    return {weights, reinterpret_cast<const float*>(weights + biases_offset_)};
}

} // namespace convoy::cuda

#include "cuda/gemm/tiled_weights.hpp"

namespace convoy::cuda {
namespace {

int dealt_filter(int row, int tile_filters) {
    const int first = row / 32 * 32;
    const int lane = row % 8 / 2;
    return first + (tile_filters - first < 32 ? lane % 2 * 8 + lane / 2 * 4 : lane * 8) + row % 32 / 8 * 2 + row % 2;
}

} // namespace

void append_vector(MapAxis& columns, const WeightOrder& order, const WeightVector& vector, DType dtype,
                   std::int64_t target) {
    for (std::int32_t value = 0; value < vector_bytes / size_of(dtype); ++value) {
        columns.push_back(
            {value < vector.count ? order.depth_offset(vector, value) : MapEntry::padding, target + value});
    }
}

PackedWeights tiled_weights(Planner& plan, const GemmShape& shape, const Depth& depth, const WeightTiling& tiling) {
    const DType dtype = plan.dtype;
    const std::int64_t values = vector_bytes / size_of(dtype), step_values = values * step_vectors;
    const std::int64_t tile_values = tiling.tile_filters * step_values;
    WeightMap weights{.input = shape.weight,
                      .format = {.dtype = dtype,
                                 .rounds_to_tf32 = tiling.rounds_to_tf32,
                                 .pads_with_minus_zero = true,
                                 .swizzles = true},
                      .rows = {},
                      .groups = shape.groups};
    MapAxis biases;
    const std::int32_t group_tiles = divide_up(shape.group_filters, tiling.tile_filters);
    for (std::int32_t tile = 0; tile < shape.groups * group_tiles; ++tile) {
        for (std::int32_t row = 0; row < tiling.tile_filters; ++row) {
            const std::int32_t group_filter = tile % group_tiles * tiling.tile_filters +
                                              (tiling.deals_filters ? dealt_filter(row, tiling.tile_filters) : row);
            const std::int32_t filter = tile / group_tiles * shape.group_filters + group_filter;
            const bool exists = group_filter < shape.group_filters;
            weights.rows.push_back({exists ? shape.weight_order.filter_offset(filter) : MapEntry::padding,
                                    tile_values * depth.steps * tile + row * step_values});
            biases.push_back({exists ? filter : MapEntry::padding, std::ssize(biases)});
        }
    }
    for (std::int64_t index = 0; index < std::ssize(depth.weights); ++index) {
        const std::int64_t step = index / step_vectors % depth.steps;
        append_vector(weights.columns, shape.weight_order, depth.weights[index], dtype,
                      step * tile_values + index % step_vectors * values);
    }
    for (MapEntry& column : weights.columns) {
        column.target ^= tiling.swaps_pairs ? 1 : 0;
    }
    const std::int64_t filters = std::ssize(biases), weight_bytes = filters * depth.steps * step_bytes;
    return {plan,
            weight_bytes + filters * size_of(DType::float32),
            {std::move(weights), bias_map(plan.problem.inputs, shape.bias, weight_bytes, std::move(biases))}};
}

} // namespace convoy::cuda

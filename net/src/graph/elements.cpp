#include "graph/elements.hpp"

#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>

namespace convoy::net {

std::int64_t place_of(const Shape& index, const Shape& shape) {
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        place = place * shape[axis] + index[axis];
    }
    return place;
}

Shape index_of(std::int64_t place, Shape shape) {
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
        place /= std::exchange(*size, place % *size);
    }
    return shape;
}

Shape index_in_operand(const Shape& index, Shape shape) {
    std::transform(shape.rbegin(), shape.rend(), index.rbegin(), shape.rbegin(),
                   [](std::int64_t size, std::int64_t at) { return at % size; });
    return shape;
}

std::optional<Moved> moved_from(const Node& node, Shape index, const std::function<Shape(Value)>& shape_of) {
    Value source = node.inputs.empty() ? Value() : node.inputs[0];
    if (const auto* slice = std::get_if<SliceView>(&node.action)) {
        index[slice->axis] = slice->first + index[slice->axis] * slice->step;
    } else if (std::holds_alternative<ReshapeView>(node.action)) {
        index = index_of(place_of(index, shape_of(node.outputs[0])), shape_of(source));
    } else if (const auto* transpose = std::get_if<TransposeView>(&node.action)) {
        const Shape transposed = index;
        for (std::size_t axis = 0; axis < index.size(); ++axis) {
            index[transpose->order[axis]] = transposed[axis];
        }
    } else if (const auto* concatenation = std::get_if<Concatenation>(&node.action)) {
        const std::size_t axis = concatenation->axis;
        for (std::size_t next = 1; index[axis] >= shape_of(source)[axis]; ++next) {
            index[axis] -= shape_of(std::exchange(source, node.inputs[next]))[axis];
        }
    } else if (const auto* shuffle = node.op<Shuffle2d>()) {
        const auto& [input_block, block, sources] = shuffle->options();
        const std::int64_t channels = shape_of(node.outputs[0])[1];
        const ShuffleSource from = sources[(index[2] % block * block + index[3] % block) * channels + index[1]];
        index = {index[0], from.channel, index[2] / block * input_block + from.row,
                 index[3] / block * input_block + from.column};
    } else if (const auto* resample = node.op<Resample2d>()) {
        const auto& [rows, columns, fill] = resample->options();
        if (!rows.weights.empty() || !columns.weights.empty()) {
            return std::nullopt;
        }
        index = {index[0], index[1], rows.indices[index[2]], columns.indices[index[3]]};
        if (index[2] == AxisSampling::outside || index[3] == AxisSampling::outside) {
            return Moved{.fill = fill};
        }
    } else {
        return std::nullopt;
    }
    return Moved{source, std::move(index)};
}

} // namespace convoy::net

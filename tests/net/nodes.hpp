#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/graph.hpp>
#include <convoy/ops/functions.hpp>

namespace convoy::testing {

/// One node on its own, in the type of its first input. `values` is indexed by value.
inline HostTensor evaluate_node(Device& device, const Node& node, const std::vector<HostTensor>& values,
                                const Shape& output, Mode mode = Mode::fast) {
    const std::unique_ptr<Stream> stream = device.create_stream();
    std::vector<Input> operands;
    operands.reserve(node.inputs.size());
    for (const Value input : node.inputs) {
        operands.emplace_back(device.upload(values[input.index]));
    }
    Tensor result = std::get<Tensor>(operands[0]);
    if (const Op* op = node.op()) {
        result = evaluate(*op, operands, {.mode = mode})[0];
    } else if (const auto* slice = std::get_if<SliceView>(&node.action)) {
        result = result.slice(slice->axis, slice->first, slice->count, slice->step);
    } else if (const auto* transpose = std::get_if<TransposeView>(&node.action)) {
        result = result.permuted(transpose->order);
    } else if (const auto* joined = std::get_if<Concatenation>(&node.action)) {
        result = device.zeros(TensorDesc::contiguous(result.dtype(), output));
        std::int64_t first = 0;
        for (const Value part : node.inputs) {
            const std::int64_t count = values[part.index].shape()[joined->axis];
            stream->write(result.slice(joined->axis, first, count), values[part.index]);
            first += count;
        }
    }
    return stream->read(result).reshaped(output);
}

} // namespace convoy::testing

#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

/// `Op::batches` for an op whose inputs broadcast: a shared input broadcasts along axis 0, and no other does.
inline bool batches_by_broadcasting(const Op& op, Descs inputs, const std::vector<bool>& is_shared) {
    const Shape output = op.outputs(inputs)[0].shape;
    bool can = !output.empty();
    for (std::size_t index = 0; can && index < inputs.size(); ++index) {
        const Shape& shape = inputs[index].shape;
        can = is_shared[index] ? shape.size() < output.size() || shape[0] == 1
                               : shape.size() == output.size() && shape[0] == output[0];
    }
    return can;
}

} // namespace convoy

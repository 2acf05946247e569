#pragma once

#include <convoy/ops/functions.hpp>

namespace convoy {

/// The required tensors, followed by those of the optional ones that are set.
inline std::vector<Input> with_optional(std::vector<Input> inputs, std::initializer_list<Tensor> optional) {
    for (const Tensor& tensor : optional) {
        if (tensor) {
            inputs.emplace_back(tensor);
        }
    }
    return inputs;
}

/// The forward's output, where a backward op reads it.
inline Tensor needed_output(const Tensor& output, const Activation& activation) {
    return activation.is_identity() ? Tensor() : output;
}

} // namespace convoy

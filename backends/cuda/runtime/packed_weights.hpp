#pragma once

#include "cuda/runtime/cuda_device.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cuda {

/// The part of a plan that holds a weight and a bias in a kernel's own order. Constants are packed once, when planning,
/// and anything else into the scratch on each run.
class PackedWeights {
public:
    /// Starts the kernels that write `packed`. The bias is unset when there is none.
    using Pack = std::function<void(const Launch&, const Tensor& weight, const Tensor& bias, void* packed)>;

    PackedWeights() = default;
    PackedWeights(CudaPlan& plan, const Problem& problem, std::size_t weight, std::optional<std::size_t> bias,
                  std::int64_t bytes, Pack pack);

    const std::byte* get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const;
    /// Whether a kernel may read them before the kernels ahead of it have finished.
    bool are_constant() const { return constant_ != nullptr; }

private:
    std::size_t weight_ = 0;
    std::optional<std::size_t> bias_;
    Pack pack_;
    std::shared_ptr<Buffer> constant_;
    std::int64_t scratch_ = 0;
};

inline std::optional<std::size_t> bias_index_of(const Conv2dOperands& operands) {
    return operands.bias ? std::optional(operands.bias_index()) : std::nullopt;
}

} // namespace convoy::cuda

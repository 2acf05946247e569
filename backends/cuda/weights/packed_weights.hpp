#pragma once

#include "cuda/runtime/cuda_device.hpp"
#include "cuda/weights/weight_map.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cuda {

/// The part of a plan that holds weights and biases in a kernel's own layout. Constants are packed when planning, and
/// plans with the same maps and values share them. Anything else is packed into the scratch by one launch in each run.
class PackedWeights {
public:
    PackedWeights() = default;
    /// The maps fill `bytes` between them.
    PackedWeights(CudaPlan& plan, const Problem& problem, std::int64_t bytes, const std::vector<WeightMap>& maps);

    const std::byte* get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const;
    /// Whether a kernel may read them before the kernels ahead of it have finished.
    bool are_constant() const { return constant_ != nullptr; }

private:
    /// Some maps, with their tables on the device.
    class Packer {
    public:
        Packer() = default;
        Packer(Device& device, const std::vector<WeightMap>& maps);
        /// `inputs` gives the op's tensors by index.
        template <class Tensors> void run(const Launch& launch, const Tensors& inputs, void* packed) const;

    private:
        std::vector<std::pair<std::optional<std::size_t>, std::int64_t>> inputs_and_offsets_;
        Tensor tables_;
        PackingParams params_{};
    };

    std::shared_ptr<Buffer> constant_;
    Packer packer_;
    std::int64_t scratch_ = 0;
};

inline std::optional<std::size_t> bias_index_of(const Conv2dOperands& operands) {
    return operands.bias ? std::optional(operands.bias_index()) : std::nullopt;
}

} // namespace convoy::cuda

#pragma once

#include "cuda/runtime/planner.hpp"
#include "cuda/weights/weight_map.hpp"

#include <convoy/ops/conv2d.hpp>

namespace convoy::cuda {

/// The part of a plan that holds weights and biases in a kernel's own layout. Constants are packed when planning, and
/// plans with the same maps and values share them. Anything else is packed into the scratch by one launch in each run.
class PackedWeights {
public:
    /// The maps fill `bytes` between them.
    PackedWeights(Planner& plan, std::int64_t bytes, const std::vector<WeightMap>& maps);

    const char* get(const Run& run) const;
    /// The weights, and the biases that the last map packs after them.
    std::pair<const char*, const float*> with_biases(const Run& run) const;
    /// Whether a kernel may read them before the kernels ahead of it have finished.
    bool are_constant() const { return constant_ != nullptr; }

private:
    void upload_maps(Device& device, const std::vector<WeightMap>& maps);
    /// `inputs` gives the op's tensors by index.
    template <class Tensors> void pack(const Launch& launch, const Tensors& inputs, void* packed) const;

    std::shared_ptr<Buffer> constant_;
    Scratch<> scratch_;
    std::int64_t last_offset_;
    std::vector<std::pair<std::optional<std::size_t>, std::int64_t>> inputs_and_offsets_; ///< Of each job.
    Tensor tables_;
    PackingParams params_{};
};

inline std::optional<std::size_t> bias_index_of(const Conv2dOperands& operands) {
    return operands.bias ? std::optional(operands.bias_index()) : std::nullopt;
}

} // namespace convoy::cuda

#pragma once

#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {

/// One term of a convolution's sum. The default is padding, whose weights are zero.
struct WeightTerm {
    std::int32_t channel = -1, tap = 0;
};

/// [groups, blocks of filters, terms, filters of a block]
struct WeightLayout {
    DType rounding, storage;
    std::int32_t groups, block_filters;
    std::vector<WeightTerm> terms;
};

/// A convolution's weight in a kernel's layout. A constant is packed once, and an operand in the scratch of each run.
/// The plan keeps its other constants as they are.
class PackedWeight {
public:
    PackedWeight(VulkanPlan& plan, const Problem& problem, std::size_t input, const WeightLayout& layout);

    /// Adds the dispatch that packs an operand.
    const void* address(Commands& commands, const Arguments& arguments) const;

private:
    void pack(Commands& commands, const Tensor& weight, const void* packed) const;

    std::size_t input_;
    DType rounding_, storage_;
    std::int32_t block_filters_, group_filters_;
    std::int64_t depth_, count_;
    Tensor terms_;
    Pipeline packer_;
    Tensor constant_;
    std::int64_t scratch_offset_ = 0;
};

} // namespace convoy::vulkan

#pragma once

#include "reference/deform/deform_builders.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {

/// The `Target` of shaders/target.glsl, and the grid that covers it.
struct Target {
    Grid grid;
    ImageView image;
    ImageSize size;
    const void* list = nullptr;
    const void* marks = nullptr;
    const void* thresholds = nullptr;
};

/// A group of a kernel takes `pixels` pixels, and one of the `blocks` blocks of their channels.
struct Sharing {
    std::int32_t pixels, blocks;
};

Target dense_target(const ImageView& image, const ImageSize& size, Sharing sharing);

Commands& operator<<(Commands& commands, const Target& target);
Commands& operator<<(Commands& commands, const ConvEpilogue& epilogue);
Commands& operator<<(Commands& commands, const SampleField& field);

/// What an output's mask takes from one input's, in a form that tests 32 columns at once.
class ReachTables {
public:
    ReachTables(Device& device, const Reach& reach, const Shape& input);
    /// Appends the `Source` of shaders/work_list.comp.
    void write(Commands& commands, const void* mask) const;

private:
    Tensor tables_;
    // In words from the start: for each word of a row of the output, the pairs that it makes with the input's words;
    // each pair's word of the input; and the bits of it that each of the 32 columns reads. The rows' spans are last.
    std::size_t pair_starts_, pair_words_, row_spans_;
    std::int32_t row_step_;
    ImageSize input_;
};

/// The pixels that a call computes: all, or those that its masks reach, which the device lists.
class PixelWork {
public:
    PixelWork(VulkanPlan& plan, const Problem& problem);

    /// In a sparse run, adds the dispatches that make the list.
    Target begin(Commands& commands, const Inputs& inputs, const Arguments& arguments, Sharing sharing) const;

private:
    Commands& find(Commands& commands, const void* found, const void* start) const;

    ImageSize size_;
    std::vector<std::optional<ReachTables>> reaches_;
    std::optional<ReachTables> growth_; ///< Of `DetectChanges`.
    std::optional<DeformLayout> sampled_;
    VkPipeline lister_ = nullptr, finder_ = nullptr;
    std::int64_t dirty_ = 0, differing_ = 0, list_ = 0;
};

} // namespace convoy::vulkan

#pragma once

#include "reference/deform/deform_builders.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {

/// The `Target` of shaders/sparse/target.glsl, and the grid that covers it.
struct Target {
    Grid grid;
    ImageView image;
    ImageSize size;
    const void* list = nullptr;
    const void* marks = nullptr;
    const void* thresholds = nullptr;
};

/// Each workgroup computes `pixels` pixels, for one of `blocks` ranges of their channels.
struct Sharing {
    std::int32_t pixels, blocks;
};

Target dense_target(const ImageView& image, const ImageSize& size, Sharing sharing);

Commands& operator<<(Commands& commands, const Target& target);
Commands& operator<<(Commands& commands, const ConvEpilogue& epilogue);
Commands& operator<<(Commands& commands, const SampleField& field);

/// Tables that map an input's change mask to the output's dirty pixels, 32 columns at a time.
class ReachTables {
public:
    ReachTables(Device& device, const Reach& reach, const Shape& input);
    /// Appends the `Source` of shaders/sparse/work_list.comp.
    void write(Commands& commands, const void* mask) const;

private:
    Tensor tables_;
    // Offsets into `tables_`, in words. A pair is a word of an output row's mask and a word of the input's that it
    // reads. The tables hold each output word's range of pairs, each pair's input word, the bits of that word that
    // each of the 32 output columns reads, and the span of input rows for each output row.
    std::size_t pair_starts_, pair_words_, row_spans_;
    std::int32_t row_step_;
    ImageSize input_;
};

/// The pixels that a call computes: all of them, or in a sparse call a list that the device builds from the masks.
class PixelWork {
public:
    PixelWork(VulkanPlan& plan, const Problem& problem);

    /// In a sparse run, adds the dispatches that make the list.
    Target begin(Commands& commands, const Inputs& inputs, const Arguments& arguments, Sharing sharing) const;

private:
    Commands& find(Commands& commands, const void* found, const void* start) const;

    ImageSize size_;
    std::vector<std::optional<ReachTables>> reaches_;
    std::optional<ReachTables> growth_; ///< For the radius of `DetectChanges`.
    std::optional<DeformLayout> sampled_;
    Pipeline lister_, finder_;
    std::int64_t dirty_ = 0, differing_ = 0, list_ = 0;
};

} // namespace convoy::vulkan

#pragma once

#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"
#include "vulkan/runtime/memory.hpp"

#include <convoy/ops/activation.hpp>
#include <convoy/ops/window.hpp>

#include <vector>

namespace convoy::vulkan {

// Every device allows these.
inline constexpr std::int32_t group_threads = 128;
inline constexpr std::int64_t most_groups = 65535;

/// The groups of a dispatch. One that follows a work list takes its width from that, on the device.
struct Grid {
    std::int64_t width = 1;
    std::int32_t height = 1;
    std::int32_t work_list = -1;
    bool follows_list = false;
};

/// Dispatches that run one after another. `<<` appends to the last one's parameters, as the 32-bit words that
/// shaders/tensors.glsl declares.
class Commands {
public:
    /// What each dispatch's uniform buffer spans.
    static constexpr std::int64_t parameter_bytes = 8192;

    /// Keeps the vectors' memory.
    void clear();
    /// An empty list, for a grid of that height.
    std::int32_t add_work_list(std::int32_t height);
    /// A grid is cut to `most_groups`, and its groups take turns.
    Commands& dispatch(VkPipeline pipeline, const Grid& grid);

    template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T> Commands& operator<<(T value) {
        words_.push_back(static_cast<std::uint32_t>(value));
        return *this;
    }
    Commands& operator<<(float value);
    Commands& operator<<(const void* address);
    Commands& operator<<(const portable::TypedData& data);
    Commands& operator<<(const portable::ImageView& image);
    Commands& operator<<(const portable::JoinedImages& joined);
    Commands& operator<<(const portable::ImageSize& size);
    Commands& operator<<(const Window& window);
    Commands& operator<<(const Activation& activation);

    /// The room that they need in a block of the device's, where the parameters come before the work lists.
    std::int64_t bytes() const;
    void write_parameters(VkCommandBuffer buffer, const Block& block) const;
    /// `set` describes the block.
    void write_dispatches(VkCommandBuffer buffer, const Block& block, VkPipelineLayout layout,
                          VkDescriptorSet set) const;

private:
    struct Dispatch {
        VkPipeline pipeline;
        Grid grid;
        std::uint32_t parameters;
    };

    std::vector<Dispatch> dispatches_;
    std::vector<std::uint32_t> words_, work_lists_;
};

/// Makes later commands wait for earlier ones, and the host see what they wrote.
void write_barrier(VkCommandBuffer buffer, bool for_host = false);

} // namespace convoy::vulkan

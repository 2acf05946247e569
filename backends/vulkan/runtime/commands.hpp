#pragma once

#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"
#include "vulkan/runtime/hazards.hpp"
#include "vulkan/runtime/pipelines.hpp"

#include <convoy/ops/activation.hpp>
#include <convoy/ops/binary_kind.hpp>
#include <convoy/ops/pointwise_kind.hpp>
#include <convoy/ops/window.hpp>

#include <vector>

namespace convoy::vulkan {

// Limits that every Vulkan device supports.
inline constexpr std::int32_t group_threads = 128;
inline constexpr std::int64_t most_groups = 65535;

/// The workgroups of a dispatch. With a work list the dispatch is indirect, and the device reads the width from it.
struct Grid {
    std::int64_t width = 1;
    std::int32_t height = 1;
    std::int32_t work_list = -1;
    bool follows_list = false;
};

/// The dispatches of some calls. Those of a call run one after another, and calls wait only for the earlier ones that
/// they conflict with. `<<` appends to the last dispatch's parameters, as the 32-bit words that
/// shaders/common/tensors.glsl declares.
class Commands {
public:
    /// The size of each dispatch's uniform buffer.
    static constexpr std::int64_t parameter_bytes = 8192;

    /// Removes the dispatches, and keeps the allocated capacity.
    void clear();
    /// A call declares all the memory that it uses, before its first dispatch.
    void begin_call();
    void declare(const Access& access);
    /// Clears a contiguous mask that the call declared, before its next dispatch. One dispatch of `pipeline` clears
    /// many calls' masks, as early as it can.
    void clear_mask(const Pipeline& pipeline, const Tensor& mask);
    /// Adds an empty work list for a grid of that height, and returns its index.
    std::int32_t add_work_list(std::int32_t height);
    /// A grid wider than `most_groups` is clamped, and each workgroup then loops over several indices.
    Commands& dispatch(const Pipeline& pipeline, const Grid& grid);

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
    /// These throw for a kind that the shaders lack.
    Commands& operator<<(const Activation& activation);
    Commands& operator<<(BinaryKind kind);
    Commands& operator<<(PointwiseKind kind);

    /// The device memory that the commands need: first the parameters, then the work lists.
    std::int64_t bytes() const;
    void write_parameters(VkCommandBuffer buffer, const Block& block) const;
    /// `set` is the descriptor set of `block`.
    void write_dispatches(VkCommandBuffer buffer, const Block& block, VkPipelineLayout layout,
                          VkDescriptorSet set) const;

private:
    struct Dispatch {
        VkPipeline pipeline;
        Grid grid;
        std::uint32_t parameters;
        std::int32_t level;
    };

    Dispatch& insert(const Pipeline& pipeline, const Grid& grid, std::int32_t level);

    std::vector<Dispatch> dispatches_; ///< In the order of their levels.
    Hazards hazards_;
    std::vector<Access> declared_; ///< By the last call.
    std::int32_t next_level_ = 0;
    std::optional<std::uint32_t> clearing_; ///< The parameters of the last dispatch that clears masks.
    std::vector<std::uint32_t> words_, work_lists_;
};

/// Makes later commands wait for earlier ones, and the host see what they wrote.
void write_barrier(VkCommandBuffer buffer, bool for_host = false);

} // namespace convoy::vulkan

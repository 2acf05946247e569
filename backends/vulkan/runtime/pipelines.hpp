#pragma once

#include "vulkan/runtime/memory.hpp"

#include <future>
#include <semaphore>
#include <span>
#include <string_view>
#include <vector>

namespace convoy::vulkan {

/// The SPIR-V of a file in shaders/, by its stem. The build generates this function.
std::span<const std::uint32_t> shader_code(std::string_view name);

/// A shader with the values of its specialisation constants, in the order of their numbers.
struct Shader {
    std::string_view name;
    std::vector<std::int32_t> constants;
    std::uint32_t subgroup_size = 0; ///< Zero leaves it to the driver.
};

/// Its first dispatch waits until it is compiled, and throws if that failed.
using Pipeline = std::shared_future<Owned<VkPipeline>>;

/// Compiles each shader once, in the background and on all cores, since a driver may take a second for one. All share
/// one layout: a uniform buffer of parameters, and a work list's address.
class Pipelines {
public:
    explicit Pipelines(const Hardware& hardware);

    Pipeline get(const Shader& shader);
    /// Waits for all that were asked for.
    void finish();
    VkPipelineLayout layout() const { return layout_.get(); }
    VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

private:
    Owned<VkPipeline> compile(const Shader& shader) const;

    const Hardware& hardware_;
    Owned<VkDescriptorSetLayout> set_layout_;
    Owned<VkPipelineLayout> layout_;
    std::mutex mutex_;
    std::counting_semaphore<> free_cores_;
    std::map<std::string, Pipeline> compiled_; ///< Last, since destroying it waits for the compilers.
};

/// Device memory for the parameters and work lists of some `Commands`, with its descriptor set.
struct ParameterBlock {
    ParameterBlock(const Hardware& hardware, const Pipelines& pipelines, std::int64_t bytes);

    Block block;
    Owned<VkDescriptorPool> pool;
    VkDescriptorSet set = nullptr;
};

} // namespace convoy::vulkan

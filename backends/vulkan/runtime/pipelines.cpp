#include "vulkan/runtime/pipelines.hpp"

#include "vulkan/runtime/commands.hpp"

#include <convoy/core/error.hpp>

#include <thread>

namespace convoy::vulkan {
namespace {

constexpr VkDescriptorType descriptor_type = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;

bool has_failed(const Pipeline& pipeline) {
    try {
        return pipeline.wait_for(std::chrono::seconds(0)) == std::future_status::ready && !pipeline.get();
    } catch (const std::exception&) {
        return true;
    }
}

} // namespace

Pipelines::Pipelines(const Hardware& hardware)
    : hardware_(hardware), free_cores_(std::max(std::thread::hardware_concurrency(), 1U)) {
    const VkDescriptorSetLayoutBinding binding{0, descriptor_type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &binding};
    set_layout_ =
        hardware.create(vk().CreateDescriptorSetLayout, vk().DestroyDescriptorSetLayout, set, "make a layout");

    VkDescriptorSetLayout only_set = set_layout();
    const VkPushConstantRange address{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(std::uint64_t)};
    const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &only_set,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &address};
    layout_ = hardware.create(vk().CreatePipelineLayout, vk().DestroyPipelineLayout, info, "make a layout");
}

Pipeline Pipelines::get(const Shader& shader) {
    std::string key(shader.name);
    for (const std::int32_t constant : shader.constants) {
        key += ' ' + std::to_string(constant);
    }
    const std::scoped_lock lock(mutex_);
    Pipeline& pipeline = compiled_[key];
    if (!pipeline.valid() || has_failed(pipeline)) {
        // If no thread can be started, the first dispatch compiles it.
        pipeline = std::async(std::launch::async | std::launch::deferred, [this, shader] {
            free_cores_.acquire();
            const auto release = [](std::counting_semaphore<>* cores) { cores->release(); };
            const std::unique_ptr<std::counting_semaphore<>, decltype(release)> core(&free_cores_, release);
            return compile(shader);
        });
    }
    return pipeline;
}

void Pipelines::finish() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, pipeline] : compiled_) {
        if (pipeline.valid()) {
            pipeline.wait();
        }
    }
}

Owned<VkPipeline> Pipelines::compile(const Shader& shader) const {
    const std::string action = text("compile the shader ", shader.name);
    const std::span<const std::uint32_t> code = shader_code(shader.name);
    const VkShaderModuleCreateInfo source{
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
    const auto compiled = hardware_.create(vk().CreateShaderModule, vk().DestroyShaderModule, source, action.c_str());

    const auto count = static_cast<std::uint32_t>(shader.constants.size());
    constexpr std::uint32_t size = sizeof(std::int32_t);
    std::vector<VkSpecializationMapEntry> entries(count);
    for (std::uint32_t index = 0; index < count; ++index) {
        entries[index] = {index, index * size, size};
    }
    const VkSpecializationInfo constants{count, entries.data(), count * size, shader.constants.data()};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroups{
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, nullptr, shader.subgroup_size};
    VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                     .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                               .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                               .module = compiled.get(),
                                               .pName = "main",
                                               .pSpecializationInfo = count > 0 ? &constants : nullptr},
                                     .layout = layout()};
    if (shader.subgroup_size != 0) {
        info.stage.pNext = &subgroups;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    }
    VkPipeline pipeline = nullptr;
    check(vk().CreateComputePipelines(hardware_.device.get(), nullptr, 1, &info, nullptr, &pipeline), action.c_str());
    return hardware_.own(pipeline, vk().DestroyPipeline);
}

ParameterBlock::ParameterBlock(const Hardware& hardware, const Pipelines& pipelines, std::int64_t bytes)
    : block(hardware, bytes, Block::Side::device) {
    const VkDescriptorPoolSize size{descriptor_type, 1};
    const VkDescriptorPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &size};
    pool = hardware.create(vk().CreateDescriptorPool, vk().DestroyDescriptorPool, info, "make a descriptor");
    VkDescriptorSetLayout layout = pipelines.set_layout();
    const VkDescriptorSetAllocateInfo request{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pool.get(), 1,
                                              &layout};
    check(vk().AllocateDescriptorSets(hardware.device.get(), &request, &set), "make a descriptor");
    const VkDescriptorBufferInfo range{block.buffer.get(), 0, Commands::parameter_bytes};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = set,
                                     .descriptorCount = 1,
                                     .descriptorType = descriptor_type,
                                     .pBufferInfo = &range};
    vk().UpdateDescriptorSets(hardware.device.get(), 1, &write, 0, nullptr);
}

} // namespace convoy::vulkan

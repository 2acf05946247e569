#pragma once

#include <vulkan/vulkan_core.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

// clang-format off
#define CONVOY_VULKAN_FUNCTIONS(F)                                                                                     \
    F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory)    \
    F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) F(CmdDispatchIndirect)                 \
    F(CmdFillBuffer) F(CmdPipelineBarrier) F(CmdPushConstants) F(CmdUpdateBuffer) F(CreateBuffer)                      \
    F(CreateCommandPool) F(CreateComputePipelines) F(CreateDescriptorPool) F(CreateDescriptorSetLayout)                \
    F(CreateDevice) F(CreatePipelineLayout) F(CreateSemaphore) F(CreateShaderModule) F(DestroyBuffer)                  \
    F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout) F(DestroyDevice) F(DestroyPipeline)   \
    F(DestroyPipelineLayout) F(DestroySemaphore) F(DestroyShaderModule) F(EndCommandBuffer)                            \
    F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) F(GetBufferDeviceAddress)          \
    F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures2)                                     \
    F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2)                \
    F(GetPhysicalDeviceQueueFamilyProperties) F(GetSemaphoreCounterValue) F(MapMemory) F(QueueSubmit)                  \
    F(UpdateDescriptorSets) F(WaitSemaphores)
// clang-format on

namespace convoy::vulkan {

/// The loader's functions, without their prefix.
struct Api {
    VkInstance instance;
    PFN_vkGetInstanceProcAddr find;
#define CONVOY_DECLARE(name) PFN_vk##name name;
    CONVOY_VULKAN_FUNCTIONS(CONVOY_DECLARE)
#undef CONVOY_DECLARE
};

/// Opens the loader on the first call, or throws `unavailable`. It stays open, since drivers do not unload cleanly.
Api& vk();

/// Throws `out_of_memory` or `device_failure` unless the call succeeded. The message is "cannot `action`".
void check(VkResult result, const char* action);

template <class Handle> using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Of a cooperative matrix of sums. The factors have a depth of 16.
struct MatrixShape {
    std::int32_t rows = 0, columns = 0, subgroup_size = 0;
    bool operator==(const MatrixShape&) const = default;
};

/// An open device, and what it can do.
struct Hardware {
    explicit Hardware(int index);

    template <class Handle, class Info>
    Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                         void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info,
                         const char* action) const {
        Handle handle = nullptr;
        check(make(device.get(), &info, nullptr, &handle), action);
        return own(handle, destroy);
    }

    template <class Handle>
    Owned<Handle> own(Handle handle, void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
        return {handle, [parent = device.get(), destroy](Handle last) { destroy(parent, last, nullptr); }};
    }

    Owned<VkDevice> device;
    std::uint32_t queue_family = 0;
    VkPhysicalDeviceProperties properties{};
    VkPhysicalDeviceMemoryProperties memory{};
    std::uint64_t largest_allocation = 0;
    mutable std::atomic<std::uint32_t> allocations = 0;
    /// Unset unless the device and this build have cooperative matrices that sum float16 in float32.
    std::optional<MatrixShape> matrices;
    std::int32_t most_matrix_threads = 0; ///< In a group.
    /// NVIDIA's multiprocessors or AMD's compute units. Where the driver does not tell, a usual number for its type.
    std::int32_t compute_units = 1;
    bool stores_bytes = false;
    /// Whether a shader can request that float32 rounds to nearest, with ties to even.
    bool rounds_to_nearest = false;
};

} // namespace convoy::vulkan

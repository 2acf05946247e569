#include "vulkan/runtime/hardware.hpp"

#include "vulkan/runtime/commands.hpp"

#include <convoy/core/error.hpp>

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

namespace convoy::vulkan {
namespace {

Api load_api() {
    void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    Api api{};
    api.find = loader != nullptr ? reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"))
                                 : nullptr;
    if (api.find == nullptr) {
        fail(ErrorKind::unavailable, "the Vulkan loader, libvulkan.so.1, is not installed");
    }
    const VkApplicationInfo application{
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Convoy", .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    const auto create = reinterpret_cast<PFN_vkCreateInstance>(api.find(nullptr, "vkCreateInstance"));
    if (const VkResult result = create(&info, nullptr, &api.instance); result == VK_ERROR_INCOMPATIBLE_DRIVER) {
        fail(ErrorKind::unavailable, "no Vulkan driver is installed");
    } else if (result != VK_SUCCESS) {
        fail(ErrorKind::unavailable, "cannot start Vulkan: error ", result);
    }
    bool complete = true;
#define CONVOY_LOAD(name)                                                                                              \
    api.name = reinterpret_cast<PFN_vk##name>(api.find(api.instance, "vk" #name));                                     \
    complete &= api.name != nullptr;
    CONVOY_VULKAN_FUNCTIONS(CONVOY_LOAD)
#undef CONVOY_LOAD
    if (!complete) {
        fail(ErrorKind::unavailable, "the Vulkan loader is older than Vulkan 1.2");
    }
    return api;
}

/// Calls a Vulkan enumeration function twice: for the count, and then for the items.
template <class Item, class Query> std::vector<Item> listed(const Query& query, const Item& blank = {}) {
    std::uint32_t count = 0;
    query(&count, nullptr);
    std::vector<Item> items(count, blank);
    if (count > 0) {
        query(&count, items.data());
    }
    items.resize(count);
    return items;
}

VkPhysicalDevice find_device(int index) {
    auto devices = listed<VkPhysicalDevice>([](std::uint32_t* count, VkPhysicalDevice* items) {
        vk().EnumeratePhysicalDevices(vk().instance, count, items);
    });
    std::vector<VkPhysicalDevice> ordered;
    for (const auto type :
         {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
          VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU}) {
        for (VkPhysicalDevice device : devices) {
            VkPhysicalDeviceProperties properties{};
            vk().GetPhysicalDeviceProperties(device, &properties);
            if (properties.deviceType == type) {
                ordered.push_back(device);
            }
        }
    }
    if (index >= std::ssize(ordered)) {
        fail(ErrorKind::unavailable, "there is no Vulkan device ", index, " among the ", ordered.size(), " here");
    }
    return ordered[index];
}

std::uint32_t compute_family(VkPhysicalDevice physical) {
    const auto families = listed<VkQueueFamilyProperties>([&](std::uint32_t* count, VkQueueFamilyProperties* items) {
        vk().GetPhysicalDeviceQueueFamilyProperties(physical, count, items);
    });
    // On a queue that can also draw, NVIDIA's driver fits only half as many groups with much shared memory.
    for (const VkQueueFlags asked : {+VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, +VK_QUEUE_COMPUTE_BIT}) {
        for (std::uint32_t family = 0; family < families.size(); ++family) {
            if ((families[family].queueFlags & asked) == VK_QUEUE_COMPUTE_BIT) {
                return family;
            }
        }
    }
    fail(ErrorKind::unavailable, "the device has no compute queue");
}

bool has_extension(VkPhysicalDevice physical, std::string_view name) {
    const auto extensions = listed<VkExtensionProperties>([&](std::uint32_t* count, VkExtensionProperties* items) {
        vk().EnumerateDeviceExtensionProperties(physical, nullptr, count, items);
    });
    return std::ranges::any_of(extensions,
                               [&](const VkExtensionProperties& each) { return name == &each.extensionName[0]; });
}

/// A device reports this limit only if it has the extension.
std::uint64_t largest_buffer(VkPhysicalDevice physical) {
    if (!has_extension(physical, VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) {
        return UINT64_MAX;
    }
    VkPhysicalDeviceMaintenance4PropertiesKHR limits{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES_KHR};
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &limits};
    vk().GetPhysicalDeviceProperties2(physical, &properties);
    return limits.maxBufferSize;
}

#ifdef CONVOY_KHR_MATRICES
constexpr const char* matrix_extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
constexpr VkPhysicalDeviceCooperativeMatrixFeaturesKHR no_matrix_features{
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
constexpr VkPhysicalDeviceCooperativeMatrixPropertiesKHR no_matrix_stages{
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
constexpr VkCooperativeMatrixPropertiesKHR blank_shape{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
constexpr const char* shape_query = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";

bool has_our_types(const VkCooperativeMatrixPropertiesKHR& shape) {
    return shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
           shape.ResultType == shape.CType && shape.scope == VK_SCOPE_SUBGROUP_KHR;
}
#else
constexpr const char* matrix_extension = VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME;
constexpr VkPhysicalDeviceCooperativeMatrixFeaturesNV no_matrix_features{
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV};
constexpr VkPhysicalDeviceCooperativeMatrixPropertiesNV no_matrix_stages{
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_NV};
constexpr VkCooperativeMatrixPropertiesNV blank_shape{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV};
constexpr const char* shape_query = "vkGetPhysicalDeviceCooperativeMatrixPropertiesNV";

bool has_our_types(const VkCooperativeMatrixPropertiesNV& shape) {
    return shape.AType == VK_COMPONENT_TYPE_FLOAT16_NV && shape.CType == VK_COMPONENT_TYPE_FLOAT32_NV &&
           shape.DType == shape.CType && shape.scope == VK_SCOPE_SUBGROUP_NV;
}
#endif

constexpr std::array matrix_extensions = {matrix_extension, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};

/// The features that Convoy asks about, chained. The last two need `matrix_extensions`.
struct Features {
    explicit Features(bool with_matrices) { version_12.pNext = with_matrices ? &subgroups : nullptr; }
    Features(const Features&) = delete;
    Features& operator=(const Features&) = delete;

    std::remove_const_t<decltype(no_matrix_features)> matrices = no_matrix_features;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT, &matrices};
    VkPhysicalDeviceVulkan12Features version_12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features version_11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &version_12};
    VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &version_11};

    std::array<std::pair<VkBool32*, const char*>, 4> needed() {
        return {{{&version_12.bufferDeviceAddress, "bufferDeviceAddress"},
                 {&version_12.scalarBlockLayout, "scalarBlockLayout"},
                 {&version_12.timelineSemaphore, "timelineSemaphore"},
                 {&version_11.storageBuffer16BitAccess, "storageBuffer16BitAccess"}}};
    }

    std::array<VkBool32*, 6> for_matrices() {
        return {&matrices.cooperativeMatrix, &subgroups.subgroupSizeControl, &subgroups.computeFullSubgroups,
                &version_12.shaderFloat16,   &version_12.vulkanMemoryModel,  &version_12.vulkanMemoryModelDeviceScope};
    }
};

/// The largest shape that the device offers, for the subgroups that are nearest to 32 threads.
std::optional<MatrixShape> offered_matrices(VkPhysicalDevice physical, std::int32_t& most_threads) {
    using Shape = std::remove_const_t<decltype(blank_shape)>;
    const auto query =
        reinterpret_cast<VkResult (*)(VkPhysicalDevice, std::uint32_t*, Shape*)>(vk().find(vk().instance, shape_query));
    if (query == nullptr ||
        !std::ranges::all_of(matrix_extensions, [&](const char* name) { return has_extension(physical, name); })) {
        return std::nullopt;
    }
    Features features(true);
    vk().GetPhysicalDeviceFeatures2(physical, &features.all);
    auto stages = no_matrix_stages;
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, &stages};
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
    vk().GetPhysicalDeviceProperties2(physical, &properties);
    const std::uint32_t subgroup_size = std::min(std::max(32U, sizes.minSubgroupSize), sizes.maxSubgroupSize);
    if (!std::ranges::all_of(features.for_matrices(), [](const VkBool32* has) { return *has != 0; }) ||
        subgroup_size > group_threads || sizes.maxComputeWorkgroupSubgroups * subgroup_size < group_threads ||
        (sizes.requiredSubgroupSizeStages & stages.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ==
            0) {
        return std::nullopt;
    }
    const VkPhysicalDeviceLimits& limits = properties.properties.limits;
    most_threads =
        static_cast<std::int32_t>(std::min({sizes.maxComputeWorkgroupSubgroups * subgroup_size,
                                            limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]}));
    MatrixShape best;
    for (const Shape& shape :
         listed([&](std::uint32_t*count, Shape*items) { query(physical, count, items); }, blank_shape)) {
        const MatrixShape own{static_cast<std::int32_t>(shape.MSize), static_cast<std::int32_t>(shape.NSize),
                              static_cast<std::int32_t>(subgroup_size)};
        if (shape.KSize == 16 && shape.BType == shape.AType && has_our_types(shape) &&
            (own.rows == 8 || own.rows == 16) && (own.columns == 8 || own.columns == 16) &&
            own.rows * own.columns > best.rows * best.columns) {
            best = own;
        }
    }
    return best.rows > 0 ? std::optional(best) : std::nullopt;
}

std::int32_t count_compute_units(VkPhysicalDevice physical, VkPhysicalDeviceType type) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCoreProperties2AMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    if (has_extension(physical, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
        properties.pNext = &nvidia;
    } else if (has_extension(physical, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
        properties.pNext = &amd;
    }
    vk().GetPhysicalDeviceProperties2(physical, &properties);
    if (const std::uint32_t reported = nvidia.shaderSMCount + amd.activeComputeUnitCount; reported > 0) {
        return static_cast<std::int32_t>(reported);
    }
    return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 24 : type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1 : 6;
}

} // namespace

Api& vk() {
    static Api api = load_api();
    return api;
}

void check(VkResult result, const char* action) {
    switch (result) {
    case VK_SUCCESS: return;
    case VK_ERROR_OUT_OF_HOST_MEMORY: fail(ErrorKind::out_of_memory, "cannot ", action, ": out of host memory");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS: fail(ErrorKind::out_of_memory, "cannot ", action, ": out of device memory");
    case VK_ERROR_DEVICE_LOST: fail(ErrorKind::device_failure, "cannot ", action, ": the Vulkan device was lost");
    default: fail(ErrorKind::device_failure, "cannot ", action, ": Vulkan error ", result);
    }
}

Hardware::Hardware(int index) {
    VkPhysicalDevice physical = find_device(index);
    vk().GetPhysicalDeviceProperties(physical, &properties);
    const auto need = [&](bool present, const char* what) {
        if (!present) {
            fail(ErrorKind::unavailable, &properties.deviceName[0], " lacks ", what);
        }
    };
    need(properties.apiVersion >= VK_API_VERSION_1_2, "Vulkan 1.2");

    VkPhysicalDeviceVulkan12Properties version_12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties version_11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &version_12};
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &version_11};
    vk().GetPhysicalDeviceProperties2(physical, &all);
    need(version_12.shaderSignedZeroInfNanPreserveFloat32 != 0, "shaderSignedZeroInfNanPreserveFloat32");
    vk().GetPhysicalDeviceMemoryProperties(physical, &memory);
    largest_allocation = std::min(version_11.maxMemoryAllocationSize, largest_buffer(physical));
    queue_family = compute_family(physical);
    // The shaders that have matrices also convert to float16 in hardware.
    const bool converts =
        version_12.shaderRoundingModeRTEFloat16 != 0 && version_12.shaderSignedZeroInfNanPreserveFloat16 != 0;
    matrices = converts ? offered_matrices(physical, most_matrix_threads) : std::nullopt;
    const bool has_matrices = matrices.has_value();
    compute_units = count_compute_units(physical, properties.deviceType);
    rounds_to_nearest = version_12.shaderRoundingModeRTEFloat32 != 0;

    Features offered(false);
    vk().GetPhysicalDeviceFeatures2(physical, &offered.all);
    for (const auto& [feature, name] : offered.needed()) {
        need(*feature != 0, name);
    }
    Features wanted(has_matrices);
    stores_bytes = offered.version_12.storageBuffer8BitAccess != 0;
    wanted.version_12.storageBuffer8BitAccess = offered.version_12.storageBuffer8BitAccess;
    for (const auto& [feature, name] : wanted.needed()) {
        *feature = VK_TRUE;
    }
    for (VkBool32* feature : wanted.for_matrices()) {
        *feature = has_matrices ? VK_TRUE : VK_FALSE;
    }

    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = queue_family,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &wanted.all,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = has_matrices ? std::uint32_t{matrix_extensions.size()} : 0,
                                  .ppEnabledExtensionNames = matrix_extensions.data()};
    VkDevice made = nullptr;
    check(vk().CreateDevice(physical, &info, nullptr, &made), "open the device");
    device = {made, [](VkDevice last) { vk().DestroyDevice(last, nullptr); }};
}

} // namespace convoy::vulkan

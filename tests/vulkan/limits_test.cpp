// Devices that offer less than the one at hand.

#include "support/testing.hpp"
#include "vulkan/memory.hpp"

#include <convoy/core/error.hpp>

#include <utility>

namespace convoy::testing {
namespace {

using vulkan::Hardware;
using vulkan::vk;

/// Changes one field of the driver's properties while it lives.
template <class Properties, class Value> class Reported {
public:
    Reported(VkStructureType type, Value Properties::*field, std::type_identity_t<Value> value)
        : type_(type), field_(field), value_(value), real_(std::exchange(vk().GetPhysicalDeviceProperties2, query)) {
        active = this;
    }
    ~Reported() {
        vk().GetPhysicalDeviceProperties2 = real_;
        active = nullptr;
    }
    Reported(const Reported&) = delete;
    Reported& operator=(const Reported&) = delete;

private:
    static void query(VkPhysicalDevice physical, VkPhysicalDeviceProperties2* all) {
        active->real_(physical, all);
        for (void* link = all->pNext; link != nullptr; link = static_cast<VkBaseOutStructure*>(link)->pNext) {
            if (static_cast<VkBaseOutStructure*>(link)->sType == active->type_) {
                static_cast<Properties*>(link)->*active->field_ = active->value_;
            }
        }
    }

    static inline const Reported* active = nullptr;
    VkStructureType type_;
    Value Properties::*field_;
    Value value_;
    PFN_vkGetPhysicalDeviceProperties2 real_;
};

TEST_CASE("no buffer is larger than the device allows") {
    const Reported limit(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
                         &VkPhysicalDeviceMaintenance4Properties::maxBufferSize, 4096);
    const Hardware hardware(0);
    CHECK_NOTHROW(vulkan::Block(hardware, 4096, vulkan::Block::Side::device));
    CHECK_ERROR(vulkan::Block(hardware, 4097, vulkan::Block::Side::device), "at most 4096");
}

// These two can fail only on a device that has cooperative matrices.
TEST_CASE("cooperative matrices need four subgroups in a group") {
    const Reported limit(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES,
                         &VkPhysicalDeviceSubgroupSizeControlProperties::maxComputeWorkgroupSubgroups, 3);
    CHECK_FALSE(Hardware(0).has_matrices);
}

TEST_CASE("cooperative matrices need the compute stage") {
    const Reported nvidia(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_NV,
                          &VkPhysicalDeviceCooperativeMatrixPropertiesNV::cooperativeMatrixSupportedStages,
                          VK_SHADER_STAGE_FRAGMENT_BIT);
#ifdef VK_KHR_cooperative_matrix
    const Reported standard(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
                            &VkPhysicalDeviceCooperativeMatrixPropertiesKHR::cooperativeMatrixSupportedStages,
                            VK_SHADER_STAGE_FRAGMENT_BIT);
#endif
    CHECK_FALSE(Hardware(0).has_matrices);
}

} // namespace
} // namespace convoy::testing

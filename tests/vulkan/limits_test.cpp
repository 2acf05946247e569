// Devices that offer less than the one at hand.

#include "support/testing.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/runtime/memory.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/preprocess.hpp>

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
    CHECK_FALSE(Hardware(0).matrices.has_value());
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
    CHECK_FALSE(Hardware(0).matrices.has_value());
}

const PreprocessOptions resizing{.width = 3, .height = 3, .place = {0, 0, 3, 3}};

Problem problem_of(const Preprocess& op, Mode mode) {
    const std::vector inputs = {TensorDesc::contiguous(DType::uint8, {1, 3, 2, 2})};
    return {op, inputs, {HostTensor()}, op.outputs(inputs), {mode}};
}

TEST_CASE("exact preprocessing needs rounding to nearest") {
    const Reported rounding(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                            &VkPhysicalDeviceVulkan12Properties::shaderRoundingModeRTEFloat32, VK_FALSE);
    const Hardware hardware(0);
    const Preprocess op(resizing);
    CHECK(vulkan::why_refused(hardware, problem_of(op, Mode::exact)).find("RoundingModeRTE") != std::string::npos);
    CHECK(vulkan::why_refused(hardware, problem_of(op, Mode::fast)).empty());
}

TEST_CASE("exact preprocessing refuses numbers that could make a step subnormal") {
    PreprocessOptions options = resizing;
    const auto plan = [&](Mode mode) {
        const Preprocess op(options);
        const Problem problem = problem_of(op, mode);
        return test_device()->plan(op, {problem.inputs[0]}, problem.outputs, problem.options);
    };
    for (float* number : {&options.gains[2], &options.offsets[1], &options.fill}) {
        *number = -0x1p-33F;
        CHECK_ERROR(plan(Mode::exact), "at least 2^-32");
        CHECK_NOTHROW(plan(Mode::fast));
        *number = -0x1p-32F;
        CHECK_NOTHROW(plan(Mode::exact));
    }
}

} // namespace
} // namespace convoy::testing

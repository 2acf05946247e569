#include "vulkan/ops/plans.hpp"
#include "vulkan/runtime/vulkan_backend.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/preprocess.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::vulkan {
namespace {

/// Shaders hold offsets in 32 bits.
constexpr std::int64_t most_bytes = std::int64_t{1} << 31;
constexpr std::int64_t most_elements = std::int64_t{1} << 30;

/// Resized samples are zero or above 2^-64, so preprocessing meets a subnormal only if one of its options is tiny.
bool is_tiny(float value) { return value != 0 && std::abs(value) < 0x1p-32F; }

std::string why_inexact(const Hardware& hardware, const Problem& problem) {
    // Preprocessing has no multiply-add to fuse.
    if (problem.op.name() != Preprocess::op_name) {
        return "Vulkan has no exact mode, since it does not promise a fused multiply-add";
    }
    if (!hardware.rounds_to_nearest) {
        return "exact mode needs shaderRoundingModeRTEFloat32, which this Vulkan device lacks";
    }
    const PreprocessOptions& options = problem.as<Preprocess>().options();
    if (std::ranges::any_of(options.gains, is_tiny) || std::ranges::any_of(options.offsets, is_tiny) ||
        is_tiny(options.fill)) {
        return "Vulkan may flush subnormal numbers, so in exact mode a gain, offset or fill is zero or at least 2^-32";
    }
    return {};
}

Offer refuse_backward(Device& /*device*/, const Problem& /*problem*/) {
    return Offer::decline("the Vulkan backend has no backward passes");
}

} // namespace

std::string why_refused(const Hardware& hardware, const Problem& problem) {
    if (problem.options.mode == Mode::exact) {
        if (std::string reason = why_inexact(hardware, problem); !reason.empty()) {
            return reason;
        }
    }
    for (const auto* tensors : {&problem.inputs, &problem.outputs}) {
        for (const TensorDesc& tensor : *tensors) {
            if (tensor.dtype == DType::float64) {
                return "the Vulkan backend has no float64";
            }
            if (tensor.span_bytes() >= most_bytes || tensor.elements() >= most_elements) {
                return text("on Vulkan a tensor has under 2 GiB and 2^30 elements, unlike ", tensor);
            }
        }
    }
    return {};
}

std::vector<Kernel> kernel_table() {
    std::vector<Kernel> table;
    for (const auto family :
         {patch_kernels, channel_window_kernels, tile_kernels, pixel_kernels, attention_kernels, task_kernels}) {
        for (Kernel& kernel : family()) {
            kernel.offer = [offer = std::move(kernel.offer)](Device& device, const Problem& problem) {
                std::string reason = why_refused(gpu_of(device).hardware, problem);
                return reason.empty() ? offer(device, problem) : Offer::decline(std::move(reason));
            };
            table.push_back(std::move(kernel));
        }
    }
    for (const char* op :
         {"conv2d_backward", "deform_conv2d_backward", "deform_aggregate_backward", "involution2d_backward"}) {
        table.push_back({op, "general", refuse_backward});
    }
    return table;
}

} // namespace convoy::vulkan

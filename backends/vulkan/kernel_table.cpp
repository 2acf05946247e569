#include "vulkan/plans.hpp"
#include "vulkan/vulkan_backend.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/preprocess.hpp>

namespace convoy::vulkan {
namespace {

/// Shaders hold offsets in 32 bits.
constexpr std::int64_t most_bytes = std::int64_t{1} << 31;
constexpr std::int64_t most_elements = std::int64_t{1} << 30;

/// Empty when only the kernel can object.
std::string why_refused(const Problem& problem) {
    // Preprocessing has no multiply-add to fuse.
    if (problem.options.mode == Mode::exact && problem.op.name() != Preprocess::op_name) {
        return "Vulkan has no exact mode, since it does not promise a fused multiply-add";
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

Offer refuse_backward(Device& /*device*/, const Problem& /*problem*/) {
    return Offer::decline("the Vulkan backend has no backward passes");
}

} // namespace

std::vector<Kernel> kernel_table() {
    std::vector<Kernel> table;
    for (const auto family : {tile_kernels, pixel_kernels, task_kernels}) {
        for (Kernel& kernel : family()) {
            kernel.offer = [offer = std::move(kernel.offer)](Device& device, const Problem& problem) {
                std::string reason = why_refused(problem);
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

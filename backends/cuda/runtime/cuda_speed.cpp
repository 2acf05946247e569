#include "cuda/runtime/cuda_device.hpp"

#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/separable_conv2d.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>

namespace convoy::cuda {

// Fitted on Hopper with convoy-bench-back-off, and scaled by the multiprocessors and the memory for other cards.
Speed CudaDevice::usual_speed(DType dtype, bool allow_tf32) const {
    const double half_flops = hardware_.hopper ? 3.5e12 : 1e12;
    const double flops = dtype != DType::float32 ? half_flops : allow_tf32 ? 0.6e12 : 0.2e12;
    // Past some bandwidth the multiprocessors are the limit: an H200 runs these layers no quicker than an H100.
    const double bytes =
        std::min(peak_bandwidth_ > 0 ? 0.43 * peak_bandwidth_ : 100e9, 11e9 * hardware_.multiprocessors);
    return {.flops_per_second = flops * hardware_.multiprocessors,
            .bytes_per_second = bytes,
            .call_seconds = 4e-6,
            .sparse_call_seconds = 8e-6,
            .sparse_flops_slowdown = dtype != DType::float32 ? 3.0 : 2.0,
            .sparse_bytes_slowdown = 1.35};
}

Speed CudaDevice::speed(const Op& op, Descs inputs, DType dtype, bool allow_tf32) const {
    if (const auto* upsampled = dynamic_cast<const UpsampledConv2d*>(&op)) {
        return speed(upsampled->convolution(), inputs, dtype, allow_tf32);
    }
    Speed speed = usual_speed(dtype, allow_tf32);
    const auto* conv = dynamic_cast<const Conv2d*>(&op);
    if (dynamic_cast<const SeparableConv2d*>(&op) != nullptr) {
        speed.flops_per_second *= 0.13; // Its products are narrow.
        speed.call_seconds = 5.5e-6;
        speed.sparse_call_seconds = 12e-6;
        speed.sparse_flops_slowdown = speed.sparse_bytes_slowdown;
    } else if (conv != nullptr && conv->options().groups == 1 && size_of(inputs[0].dtype) == 2) {
        // Before Hopper, `gather` runs both kinds of call. On Hopper the dense kernels are quicker, most of all where
        // there are many filters.
        const Shape& weight = inputs[conv->operands().weight_index()].shape;
        speed.flops_per_second *= hardware_.hopper ? 2.1 : 1.6;
        speed.bytes_per_second *= hardware_.hopper ? 2.1 : 1.2;
        speed.call_seconds = hardware_.hopper ? 3.6e-6 : 4.5e-6;
        speed.sparse_call_seconds = 6.7e-6;
        speed.sparse_flops_slowdown = !hardware_.hopper ? 1.2 : weight[0] <= 64 ? 2.1 : 3;
        speed.sparse_bytes_slowdown = hardware_.hopper ? 2.1 : 1.2;
    } else if (conv != nullptr) {
        speed.call_seconds = 7e-6;
    }
    return speed;
}

} // namespace convoy::cuda

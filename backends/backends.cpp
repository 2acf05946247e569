#include <convoy/backends/backends.hpp>

#include "cpu/runtime/cpu_device.hpp"

#include <convoy/core/error.hpp>

#ifdef CONVOY_WITH_CUDA
#include "cuda/runtime/cuda_backend.hpp"
#endif
#ifdef CONVOY_WITH_VULKAN
#include "vulkan/runtime/vulkan_backend.hpp"
#endif

#include <array>

namespace convoy {
namespace {

std::shared_ptr<Device> open_cuda([[maybe_unused]] int index) {
#ifdef CONVOY_WITH_CUDA
    return cuda::open_device(index);
#else
    fail(ErrorKind::unavailable, "this build has no CUDA backend; build with the cuda preset");
#endif
}

std::shared_ptr<Device> open_vulkan([[maybe_unused]] int index) {
#ifdef CONVOY_WITH_VULKAN
    return vulkan::open_device(index);
#else
    fail(ErrorKind::unavailable,
         "this build has no Vulkan backend; install the Vulkan headers and glslang, and rebuild");
#endif
}

} // namespace

std::span<const Backend> builtin_backends() {
    // "auto" never gets past the CPU: Vulkan lacks exact mode and gradients, and its device may be a software one.
    static const std::array backends = {Backend{"cuda", open_cuda}, Backend{"cpu", cpu::open_device},
                                        Backend{"vulkan", open_vulkan}};
    return backends;
}

std::shared_ptr<Device> open_device(std::string_view choice) { return select_device(builtin_backends(), choice); }

DeviceChoice choose_device(std::string_view choice) { return choose_device(builtin_backends(), choice); }

} // namespace convoy

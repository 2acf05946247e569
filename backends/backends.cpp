#include <convoy/backends/backends.hpp>

#include "cpu/cpu_device.hpp"

#include <convoy/core/error.hpp>

#ifdef CONVOY_WITH_CUDA
#include "cuda/cuda_backend.hpp"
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

} // namespace

std::span<const Backend> builtin_backends() {
    static const std::array backends = {Backend{"cuda", open_cuda}, Backend{"cpu", cpu::open_device}};
    return backends;
}

std::shared_ptr<Device> open_device(std::string_view choice) { return select_device(builtin_backends(), choice); }

} // namespace convoy

#include "cuda/runtime/runtime.hpp"

#include <convoy/core/error.hpp>

namespace convoy::cuda {

void check(cudaError_t status, const char* action) {
    if (status != cudaSuccess) {
        cudaGetLastError(); // Reported here, so the host program's next check should not meet it.
        fail(status == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory : ErrorKind::device_failure,
             "cuda: cannot ", action, ": ", cudaGetErrorString(status));
    }
}

void require_kernel_type(bool is_compiled, DType dtype) {
    if (!is_compiled) {
        fail(ErrorKind::unsupported, "cuda: the kernel is not compiled for ", dtype);
    }
}

void start_kernel(const Launch& launch, const void* kernel, const Grid& grid, const void* params) {
    const bool overlaps = launch.hardware.architecture >= 90 && launch.sharing.starts_early;
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{.gridDim = grid.blocks,
                                    .blockDim = grid.threads,
                                    .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                    .stream = launch.stream,
                                    .attrs = &overlap,
                                    .numAttrs = overlaps ? 1U : 0U};
    void* arguments[] = {const_cast<void*>(params)};
    check(cudaLaunchKernelExC(&config, kernel, arguments), "start a kernel");
}

int prepare_kernel(const Hardware& hardware, const void* kernel, int threads, int shared_bytes) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
    const int available = hardware.shared_bytes_per_block - static_cast<int>(attributes.sharedSizeBytes);
    if (shared_bytes > available) {
        return 0;
    }
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, available),
          "give a kernel its shared memory");
    int blocks = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
          "size a kernel's grid");
    return blocks;
}

} // namespace convoy::cuda

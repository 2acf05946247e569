#include "cuda/ops/conv/tma/tma_planning.hpp"

#include <array>

namespace convoy::cuda {
namespace {

/// Through the runtime, so that nothing links to the driver.
template <class Function> Function* driver_function(const char* name) {
    void* function = nullptr;
    cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
    const cudaError_t status = cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, &found);
#else
    const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, &found);
#endif
    check(status == cudaSuccess && function == nullptr ? cudaErrorSymbolNotFound : status,
          "find the driver's tensor maps");
    return reinterpret_cast<Function*>(function);
}

/// The runtime gives a new thread its context only at a call that needs one, and the driver's calls do not count.
void ensure_context() {
    static const auto current_context = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
    if (CUcontext context = nullptr; current_context(&context) != CUDA_SUCCESS || context == nullptr) {
        int device = 0;
        check(cudaGetDevice(&device), "find the current GPU");
        check(cudaSetDevice(device), "select a GPU");
    }
}

bool fits(const WindowAxis& axis) {
    constexpr int widest_corner = 127;
    return axis.taps <= tma_max_taps && axis.stride <= 8 && input_extent(axis) - 1 <= widest_corner &&
           axis.padding >= 0 && axis.padding <= widest_corner && axis.padding_after >= 0 &&
           axis.padding_after <= widest_corner;
}

/// From the image's last pixel to the last place where a window may start.
int upper_corner(const WindowAxis& axis) { return axis.padding_after - static_cast<int>(input_extent(axis) - 1); }

} // namespace

bool fits_window_map(const Window& window) { return fits(window.rows) && fits(window.columns); }

CUtensorMap window_map(const TmaSource& source, std::int32_t images, const Window& window, const TmaTiling& tiling) {
    static const auto encode = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
    ensure_context();
    const auto& [rows, columns] = window;
    const auto wide = [](std::int32_t value) { return static_cast<cuuint64_t>(value); };
    const cuuint64_t pixel_bytes = wide(source.rows.pixel_bytes);
    const std::array sizes = {wide(source.channels), wide(columns.input), wide(rows.input), wide(images)};
    const std::array strides = {pixel_bytes, pixel_bytes * sizes[1], pixel_bytes * sizes[1] * sizes[2]};
    const std::array lower = {-columns.padding, -rows.padding};
    const std::array upper = {tiling.walk.shared_taps > 1
                                  ? tiling.walk.row_positions.value() - columns.padding - columns.input
                                  : upper_corner(columns),
                              upper_corner(rows)};
    const std::array steps = {1U, static_cast<cuuint32_t>(columns.stride), static_cast<cuuint32_t>(rows.stride), 1U};
    const CUtensorMapSwizzle swizzle = tiling.pixel_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : tiling.pixel_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                  : CU_TENSOR_MAP_SWIZZLE_32B;
    CUtensorMap map{};
    const CUresult status = encode(
        &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(), const_cast<char*>(source.rows.data), sizes.data(),
        strides.data(), lower.data(), upper.data(), tiling.pixel_bytes / 2, tiling.walk.load_positions, steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS) {
        fail(ErrorKind::device_failure, "cuda: cannot describe an image to the TMA unit: error ", int{status});
    }
    return map;
}

} // namespace convoy::cuda

#pragma once

#include "cuda/ops/deform/backward/kernels.hpp"
#include "cuda/ops/deform/warp_product.cuh"
#include "cuda/ops/deform/warp_sampler.cuh"

namespace convoy::cuda {

/// Starts to copy a step of the output's gradient to the warp's 16 rows of a tile. The pixel is that of `lane % 16`.
__device__ __forceinline__ void start_copying_gradients(const OutputGradientRows& gradients, Pixel pixel,
                                                        std::int32_t weight_group, int step, std::uint32_t tile) {
    const int lane = threadIdx.x % 32, offset = step * step_bytes + lane % step_vectors * vector_bytes;
    const std::int32_t own = pixel.image >= 0 ? gradients.numbering.number(pixel) : -1;
    const int bytes = max(min(gradients.group_bytes - offset, vector_bytes), 0);
    const char* first = gradients.rows.data + weight_group * gradients.group_bytes + offset;
    const auto copy_row = [&](int pass, auto copy) {
        const int row = pass * 4 + lane / step_vectors;
        const std::int32_t number = __shfl_sync(all_lanes, own, row);
        copy(tile + threadIdx.x / 32 * warp_pixels * step_bytes + vector_offset(row, lane % step_vectors),
             advanced(first, max(number, 0), gradients.rows.pixel_bytes), number >= 0 ? bytes : 0);
    };
    if (weight_group * gradients.group_bytes % vector_bytes == 0) {
#pragma unroll
        for (int pass = 0; pass < sample_passes; ++pass) {
            copy_row(pass, [](auto... arguments) { cp_async_cg(arguments...); });
        }
    } else {
#pragma unroll 1
        for (int pass = 0; pass < sample_passes; ++pass) {
            copy_row(pass, [](auto... arguments) { copy_unaligned(arguments...); });
        }
    }
}

/// Calls `action` with a value of the storage type and the arithmetic as a constant. All but `warp` are for float32.
template <class Action> auto with_arithmetic(DType dtype, MmaKind kind, Action action) {
    if (kind == MmaKind::split) {
        return action(float{}, std::integral_constant<MmaKind, MmaKind::split>());
    }
    if (kind == MmaKind::fma) {
        return action(float{}, std::integral_constant<MmaKind, MmaKind::fma>());
    }
    return with_kernel_type(dtype,
                            [&](auto type) { return action(type, std::integral_constant<MmaKind, MmaKind::warp>()); });
}

} // namespace convoy::cuda

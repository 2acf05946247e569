#include "cuda/ops/deform/backward/sample_gradients.cuh"
#include "cuda/ops/deform/backward/weight_gradient.cuh"
#include "cuda/ops/deform/warpgroup_product.cuh"

namespace convoy::cuda {

KernelFunction<SampleGradientParams> warpgroup_sample_gradient_kernel(DType dtype, MmaKind kind) {
    if (kind == MmaKind::split) {
        return sample_gradients<float, MmaKind::split, WarpgroupProduct<float, MmaKind::split, panel_values, 2>>;
    }
    return with_kernel_type(dtype, [](auto type) -> KernelFunction<SampleGradientParams> {
        using T = decltype(type);
        return sample_gradients<T, MmaKind::warp, WarpgroupProduct<T, MmaKind::warp, panel_values, 4>>;
    });
}

KernelFunction<WeightSumParams> warpgroup_weight_sum_kernel(int tile_filters) {
    return tile_filters == 64 ? weight_sums<float, MmaKind::split, SplitWarpgroupProduct<64>, 64>
                              : weight_sums<float, MmaKind::split, SplitWarpgroupProduct<128>, 128>;
}

} // namespace convoy::cuda

#include "cuda/ops/deform/forward_kernel.cuh"
#include "cuda/ops/deform/warpgroup_product.cuh"

namespace convoy::cuda {
namespace {

/// Split samples in shared memory would leave narrow tiles no room for a second block.
template <class T, MmaKind Kind, int Filters>
using Product = std::conditional_t < Kind ==
                MmaKind::split&& Filters<128, SplitWarpgroupProduct<Filters>, SharedWarpgroupProduct<T, Kind, Filters>>;

} // namespace

std::vector<ForwardKernel> warpgroup_forward_kernels(DType dtype, MmaKind kind) {
    if (kind == MmaKind::split) {
        return forward_kernels<float, WideSample<float>, MmaKind::split, Product, 32, 64, 128>();
    }
    return with_kernel_type(dtype, [](auto type) {
        using T = decltype(type);
        using Sample = std::conditional_t<std::is_same_v<T, Float16>, HalfSample, WideSample<T>>;
        return forward_kernels<T, Sample, MmaKind::warp, Product, 32, 64, 128, 256>();
    });
}

} // namespace convoy::cuda

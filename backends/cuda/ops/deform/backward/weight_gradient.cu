#include "cuda/ops/deform/backward/weight_gradient.cuh"

#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {
namespace {

/// A task for each value of a split.
struct WeightTotals {
    const float* sums;
    std::int64_t split_values;
    std::int32_t splits, filter_values, column_taps;
    Slabs slabs;
    ImageView output;

    template <class Real> __device__ void run(std::int64_t index) const {
        const auto filter = static_cast<std::int32_t>(index / filter_values);
        const auto value = static_cast<std::int32_t>(index - std::int64_t{filter} * filter_values);
        const WeightVector vector = slabs.weight_vector(value / slabs.vector_values, column_taps);
        const int within = value & (slabs.vector_values - 1);
        if (within >= vector.count) {
            return;
        }
        float total = 0;
#pragma unroll 8
        for (int split = 0; split < splits; ++split) {
            total += sums[split * split_values + index];
        }
        store(output.data, output.dtype, output.offset({filter, vector.row, vector.column}, vector.channel + within),
              total);
    }
};

} // namespace

KernelFunction<WeightSumParams> weight_sum_kernel(DType dtype, MmaKind kind, int tile_filters) {
    return with_arithmetic(dtype, kind, [&](auto type, auto constant) -> KernelFunction<WeightSumParams> {
        using T = decltype(type);
        constexpr MmaKind own = constant.value;
        return tile_filters == 64 ? weight_sums<T, own, BlockOfWarps<T, own, 64>, 64>
                                  : weight_sums<T, own, BlockOfWarps<T, own, 128>, 128>;
    });
}

void launch_weight_totals(const Launch& launch, const WeightSumParams& p, const ImageView& output) {
    launch_tasks<float>(launch,
                        WeightTotals{p.sums, p.split_values(), (p.pixels - 1) / p.split_pixels + 1, p.filter_values(),
                                     p.source.sampled.inner_taps.value(), p.source.slabs, output},
                        p.split_values());
}

} // namespace convoy::cuda

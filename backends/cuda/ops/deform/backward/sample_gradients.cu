#include "cuda/ops/deform/backward/sample_gradients.cuh"

#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {
namespace {

/// A task for each tap and position.
struct FieldTotals {
    SampleGradientParams p;
    Divisor positions;
    FieldSums* carried;

    template <class Real> __device__ void run(std::int64_t index) const {
        const Slabs& slabs = p.source.slabs;
        auto tap = static_cast<std::int32_t>(index);
        const std::int32_t position = positions.split(tap), own = tap * p.part.pitch + position;
        const Pixel pixel = p.bands.pixel(p.part.first_image * p.bands.image_pixels().value() + position);
        const int count = min(p.part.slabs, slabs.per_offset_group.value());
        for (std::int32_t first = 0; first < p.part.slabs; first += count) {
            std::int32_t group = p.part.first_slab + first;
            const std::int32_t done = slabs.per_offset_group.split(group);
            FieldSums total = done > 0 ? carried[own] : FieldSums{};
#pragma unroll 4
            for (int slab = first; slab < first + count; ++slab) {
                const FieldSums sums = p.sums[slab * slabs.taps.value() * p.part.pitch + own];
                total = {total.dy + sums.dy, total.dx + sums.dx, total.mask + sums.mask};
            }
            if (done + count < slabs.per_offset_group.value()) {
                carried[own] = total;
            } else {
                store_field_gradients(p.fields, p.source.sampled.field.layout, pixel, group, tap,
                                      {total.dy, total.dx, total.mask});
            }
        }
    }
};

} // namespace

KernelFunction<SampleGradientParams> sample_gradient_kernel(DType dtype, MmaKind kind) {
    return with_arithmetic(dtype, kind, [](auto type, auto constant) -> KernelFunction<SampleGradientParams> {
        using T = decltype(type);
        return sample_gradients<T, constant.value, WarpProduct<T, constant.value, 1, panel_values, panel_values>>;
    });
}

void launch_field_totals(const Launch& launch, const SampleGradientParams& params, FieldSums* carried) {
    const std::int64_t positions = std::int64_t{params.part.images} * params.bands.image_pixels().value();
    launch_tasks<float>(launch, FieldTotals{params, Divisor(positions), carried},
                        positions * params.source.slabs.taps.value());
}

} // namespace convoy::cuda

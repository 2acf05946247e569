#include "cuda/ops/deform/aggregate_patches.hpp"
#include "cuda/ops/deform/deform_plans.hpp"

#include <limits>

namespace convoy::cuda {
namespace {

PatchAxis patch_axis(const WindowAxis& axis, std::int32_t extent, std::int32_t box_multiple) {
    constexpr std::int32_t margin = 5;
    const std::int32_t patches = divide_up(axis.output, extent);
    const std::int64_t span = input_extent(axis, extent);
    // With two patches each box has a margin on one side only.
    const std::int64_t wanted = span + std::int64_t{margin} * (patches > 2 ? 2 : 1) + (patches == 1 ? margin : 0);
    const auto box = round_up(
        static_cast<std::int32_t>(std::min({wanted, std::int64_t{axis.input} + 2, std::int64_t{1024}})), box_multiple);
    return {Divisor(patches), Divisor(extent), Divisor(box), margin, static_cast<float>(box - 1), axis.input + 1 - box};
}

/// The patches that take the fewest instructions, of those whose boxes leave room for three blocks.
AggregatePatches choose_patches(const Hardware& hardware, const DeformLayout& layout, DType dtype) {
    const SampleLayout& samples = layout.samples;
    const auto group_slabs =
        static_cast<std::int32_t>(samples.group_channels * size_of(dtype) / AggregatePatches::slab_bytes);
    const int most = AggregatePatches::max_threads;
    AggregatePatches best{};
    double least = std::numeric_limits<double>::infinity();
    for (int width = 1; width <= std::min(layout.output.width, 64); ++width) {
        for (int height = 1; height <= std::min(layout.output.height, most / width); ++height) {
            const AggregatePatches patches{patch_axis(samples.window.rows, height, 1),
                                           patch_axis(samples.window.columns, width, 2),
                                           Divisor(group_slabs * samples.groups), Divisor(group_slabs), layout.output};
            // Warps without a pixel only help to load the box.
            const int down = patches.rows.patches.value(), last_height = layout.output.height - (down - 1) * height;
            const double threads = (down - 1.0) * patches.threads() + round_up(last_height * width, 32);
            const double cost =
                patches.columns.patches.value() * (threads * samples.taps + 0.25 * down * patches.box_pixels());
            if (cost < least && patches.shared_bytes() <= hardware.shared_bytes_per_block / 3 - 1024) {
                least = cost;
                best = patches;
            }
        }
    }
    need(std::isfinite(least) && best.blocks() <= max_pixels && best.box_pixels() <= best.threads() * samples.taps,
         "samples that lie close together");
    return best;
}

/// The kernel steps from pixel to pixel by the columns' stride, which is zero in the view of a single column.
bool has_pixel_runs(const TensorDesc& image, DType dtype) {
    return image.dtype == dtype && image.strides[1] == 1 && image.shape[3] > 1 &&
           image.strides[2] == image.shape[3] * image.strides[3];
}

} // namespace

Enqueue plan_aggregate_patches(Planner& plan) {
    need(!plan.is_exact && !plan.is_sparse, "a dense call in fast mode");
    const DeformLayout layout(plan.problem);
    need_subwarps(layout, plan.dtype);
    need(layout.samples.group_channels * size_of(plan.dtype) % AggregatePatches::slab_bytes == 0,
         "a multiple of 64 bytes in each group");
    for (const WindowAxis& axis : {layout.samples.window.rows, layout.samples.window.columns}) {
        need(std::int64_t{axis.input} + axis.padding + axis.padding_after < 1 << 23, "positions that float32 holds");
    }
    AggregatePatches patches = choose_patches(plan.hardware, layout, plan.dtype);
    patches.has_pixel_runs = has_pixel_runs(plan.problem.inputs[layout.offset_index], plan.dtype) &&
                             has_pixel_runs(plan.problem.inputs[layout.mask_index.value()], plan.dtype);
    patches.box_pitch = patches.columns.box_extent.value() * AggregatePatches::slab_bytes;
    const auto kernel = aggregate_patch_kernel(plan.dtype);
    prepare_kernel(plan.hardware, kernel, patches.threads(), patches.shared_bytes());
    const Grid grid{dim3(patches.blocks()), dim3(patches.threads()), patches.shared_bytes()};
    return [=, sampled = plan_sampled_image(plan, layout)](const Run& run) {
        start(run, kernel, grid, {sampled(run), patches, view_of(run.output())});
    };
}

} // namespace convoy::cuda

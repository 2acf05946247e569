#include "cuda/ops/deform/aggregate_patches.hpp"
#include "cuda/ops/deform/deform_plans.hpp"
#include "cuda/runtime/aligned_image.hpp"

#include <limits>

namespace convoy::cuda {
namespace {

PatchAxis patch_axis(const WindowAxis& axis, std::int32_t extent, std::int32_t box_multiple) {
    constexpr std::int32_t margin = 5;
    const std::int32_t patches = divide_up(axis.output, extent);
    const std::int64_t span = std::int64_t{extent - 1} * axis.stride + std::int64_t{axis.taps - 1} * axis.dilation + 1;
    // With two patches each box has a margin on one side only.
    const std::int64_t wanted = span + std::int64_t{margin} * (patches > 2 ? 2 : 1) + (patches == 1 ? margin : 0);
    const auto box = round_up(
        static_cast<std::int32_t>(std::min({wanted, std::int64_t{axis.input} + 2, std::int64_t{1024}})), box_multiple);
    return {Divisor(patches), Divisor(extent), Divisor(box), margin, static_cast<float>(box - 1), axis.input + 1 - box};
}

/// The patches that take the fewest instructions, of those whose boxes leave room for three blocks.
std::optional<AggregatePatches> choose_patches(const Hardware& hardware, const DeformLayout& layout, DType dtype) {
    const SampleLayout& samples = layout.samples;
    const auto group_slabs =
        static_cast<std::int32_t>(samples.group_channels * size_of(dtype) / AggregatePatches::slab_bytes);
    const int most = AggregatePatches::max_threads;
    std::optional<AggregatePatches> best;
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
    return best;
}

/// The kernel steps from pixel to pixel by the columns' stride, which is zero in the view of a single column.
bool has_pixel_runs(const TensorDesc& image, DType dtype) {
    return image.dtype == dtype && image.strides[1] == 1 && image.shape[3] > 1 &&
           image.strides[2] == image.shape[3] * image.strides[3];
}

class AggregatePatchPlan final : public CudaPlan {
public:
    AggregatePatchPlan(Device& device, const Problem& problem, const DeformLayout& layout,
                       const AggregatePatches& patches)
        : CudaPlan(device, problem), layout_(layout),
          image_(*this, problem.inputs[layout.image_index], AlignedImage::Address::aligned), patches_(patches),
          kernel_(aggregate_patch_kernel(problem.inputs[0].dtype)) {
        keep_constants(problem);
        patches_.has_pixel_runs = has_pixel_runs(problem.inputs[layout.offset_index], problem.inputs[0].dtype) &&
                                  has_pixel_runs(problem.inputs[*layout.mask_index], problem.inputs[0].dtype);
        patches_.box_pitch = patches.columns.box_extent.value() * AggregatePatches::slab_bytes;
        prepare_kernel(hardware_of(device), kernel_, patches.threads(), patches.shared_bytes());
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const PixelRows image = image_.get(launch, inputs[layout_.image_index], arguments).rows;
        const AggregatePatchParams params{sampled_image(image, layout_.field(inputs)), patches_,
                                          view_of(arguments.outputs[0])};
        start_kernel(launch, kernel_, static_cast<unsigned>(patches_.blocks()), patches_.threads(),
                     patches_.shared_bytes(), &params);
    }

    DeformLayout layout_;
    AlignedImage image_;
    AggregatePatches patches_;
    const void* kernel_;
};

} // namespace

Offer offer_aggregate_patches(Device& device, const Problem& problem) {
    if (problem.options.mode == Mode::exact || problem.options.sparse) {
        return Offer::decline("dense and fast only");
    }
    const DeformLayout layout(problem);
    if (const auto reason = why_no_subwarps(layout, problem)) {
        return Offer::decline(*reason);
    }
    const DType dtype = problem.inputs[0].dtype;
    if (layout.samples.group_channels * size_of(dtype) % AggregatePatches::slab_bytes != 0) {
        return Offer::decline("a group's channels are no multiple of 64 bytes");
    }
    for (const WindowAxis& axis : {layout.samples.window.rows, layout.samples.window.columns}) {
        if (std::int64_t{axis.input} + axis.padding + axis.padding_after >= 1 << 23) {
            return Offer::decline("float32 cannot hold its positions");
        }
    }
    const auto patches = choose_patches(hardware_of(device), layout, dtype);
    if (!patches || patches->blocks() > max_pixels ||
        patches->box_pixels() > patches->threads() * layout.samples.taps) {
        return Offer::decline("its samples lie too far apart");
    }
    return std::make_shared<AggregatePatchPlan>(device, problem, layout, *patches);
}

} // namespace convoy::cuda

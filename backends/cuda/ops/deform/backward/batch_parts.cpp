#include "cuda/ops/deform/backward/batch_parts.hpp"

namespace convoy::cuda {
namespace {

/// The size of the fewest equal pieces of `whole` that fit, or else 1.
template <class Fits> std::int32_t largest_piece(std::int32_t whole, const Fits& fits) {
    std::int32_t low = 1;
    for (std::int32_t high = whole; low < high;) {
        const std::int32_t middle = high - (high - low) / 2;
        fits(middle) ? low = middle : high = middle - 1;
    }
    return divide_up(whole, divide_up(whole, low));
}

} // namespace

BatchParts::BatchParts(Planner& plan, const DeformLayout& layout, const Request& request)
    : layout_(layout), all_(slabs_of(plan, layout)), dtype_(plan.dtype), image_output_(request.image_output),
      image_samples_(std::int64_t{layout.output.height} * layout.output.width * layout.samples.taps) {
    const std::int32_t groups = layout.samples.groups, group_slabs = all_.per_offset_group.value();
    const std::int64_t cells = image_output_ ? SortedSamples::plane_cells(layout.samples.window) : 0;
    const std::int64_t sorted = image_output_ ? image_samples_ : 0;
    // The kernels count a part's vectors, and the sort's samples and cells, in 32 bits.
    const std::int64_t most_slabs = max_pixels / (std::max(image_samples_, cells) * all_.vectors());
    need(most_slabs > 0, "fewer samples in one image");
    const auto space = [&](std::int64_t slabs, std::int64_t planes) {
        const std::int64_t carried = slabs < group_slabs ? request.sample_bytes : 0;
        return std::max({image_samples_ * (slabs * request.slab_bytes + carried),
                         planes * sorted * SampleSort::space_per_sample, request.least_space});
    };
    const auto fits = [&](std::int64_t slabs, std::int64_t planes) {
        return std::max(slabs, planes) <= most_slabs &&
               space(slabs, planes) + planes * (sorted * std::int64_t{sizeof(SampleRecord)} + cells * 4) <=
                   request.budget;
    };
    std::int32_t planes = 1;
    if (fits(all_.count, groups)) {
        images_ = largest_piece(layout.input.images, [&](std::int64_t n) { return fits(n * all_.count, n * groups); });
        slabs_ = all_.count;
        planes = images_ * groups;
    } else if (fits(group_slabs, 1)) {
        planes = largest_piece(groups, [&](std::int64_t n) { return fits(n * group_slabs, n); });
        slabs_ = planes * group_slabs;
    } else {
        slabs_ = largest_piece(group_slabs, [&](std::int64_t n) { return fits(n, 1); });
    }
    const std::int64_t part_slabs = std::int64_t{images_} * slabs_;
    sorted_planes_ = planes * largest_piece(divide_up(layout.input.images * groups, planes),
                                            [&](std::int64_t n) { return fits(part_slabs, n * planes); });
    space_ = plan.reserve(space(part_slabs, sorted_planes_));
    records_ = plan.reserve<SampleRecord>(sorted_planes_ * sorted);
    cell_starts_ = plan.reserve<std::int32_t>(sorted_planes_ * cells + 1);
}

void BatchParts::for_each(const Run& run, const SampledImage& sampled, const Step& step) const {
    const std::int32_t images = layout_.input.images, groups = layout_.samples.groups;
    const std::int32_t group_slabs = all_.per_offset_group.value();
    SortedSamples sorted{0, 0, run.at(records_), run.at(cell_starts_)};
    for (BatchPart part{.pitch = images_ * layout_.output.height * layout_.output.width}; part.first_image < images;
         part.first_image += images_) {
        part.images = std::min(images_, images - part.first_image);
        for (part.first_slab = 0; part.first_slab < all_.count; part.first_slab += part.slabs) {
            const std::int32_t end = slabs_ < group_slabs ? round_up(part.first_slab + 1, group_slabs) : all_.count;
            part.slabs = std::min(slabs_, end - part.first_slab);
            const std::int32_t last_plane =
                (part.first_image + part.images - 1) * groups + (part.first_slab + part.slabs - 1) / group_slabs;
            if (image_output_ && last_plane >= sorted.first_plane + sorted.planes) {
                sorted.first_plane = part.first_image * groups + part.first_slab / group_slabs;
                sorted.planes = std::min(sorted_planes_, images * groups - sorted.first_plane);
                const BandOrder order(layout_.output, !layout_.samples.aggregates);
                launch_sample_sort(run, {sampled, order, sorted, Divisor(images_), space(run)}, dtype_);
            }
            const SlabImage gradients = step(part);
            if (image_output_) {
                launch_image_gradient(
                    run, {layout_.samples, all_, part, sorted, gradients, view_of(run.output(*image_output_))});
            }
        }
    }
}

} // namespace convoy::cuda

#include "cpu/ops/deform/sampler.hpp"

namespace convoy::cpu {

using namespace portable;

const char* Sampler::refusal(const Problem& problem) {
    const DeformLayout layout(problem);
    TensorDesc image = problem.inputs[layout.image_index];
    image.shape[0] = 1;
    if (std::max(image.elements(), image.span_bytes() / size_of(image.dtype)) > INT32_MAX) {
        return "one image spans 2^31 elements";
    }
    constexpr std::int64_t most_columns = 1 << 20;
    return std::int64_t{layout.samples.taps} * layout.input.channels > most_columns ? "too many samples for a pixel"
                                                                                    : nullptr;
}

Sampler::Sampler(const DeformLayout& layout) : layout_(layout.samples), zeros_(layout_.group_channels) {
    const std::int32_t width = layout_.group_channels;
    for (std::int32_t group = 0; group < layout_.groups; ++group) {
        for (std::int32_t tap = 0; tap < layout_.taps; ++tap) {
            const std::int64_t column = (layout_.aggregates ? 0 : tap * layout.input.channels) + group * width;
            sites_.push_back(sites_of(tap, group * width, width, column)[0]);
        }
    }
}

std::vector<simd::Site> Sampler::sites_of(std::int32_t tap, std::int32_t first_channel, std::int32_t channels,
                                          std::int64_t column) const {
    const auto& [rows, columns] = layout_.window;
    const Tap place = layout_.tap_at(tap);
    const float dy_shift = scaled_displacement(0.0F, layout_.scale, place.row, rows.taps, rows.dilation);
    const float dx_shift = scaled_displacement(0.0F, layout_.scale, place.column, columns.taps, columns.dilation);
    std::vector<simd::Site> sites;
    for (std::int32_t channel = first_channel; channel < first_channel + channels; channel += sites.back().channels) {
        const std::int32_t group = channel / layout_.group_channels;
        const std::int32_t end = std::min((group + 1) * layout_.group_channels, first_channel + channels);
        sites.push_back({place.row * rows.dilation, place.column * columns.dilation, dy_shift, dx_shift,
                         layout_.dy_channel(group, tap), layout_.dx_channel(group, tap),
                         layout_.mask_channel(group, tap), channel, end - channel, column + channel - first_channel});
    }
    return sites;
}

std::int64_t Sampler::column_stride() const {
    const std::int64_t columns = std::int64_t{layout_.taps} * layout_.groups * layout_.group_channels;
    return (divide_up<std::int64_t>(columns, simd::cache_line_floats) | 1) * simd::cache_line_floats;
}

simd::SampleWork Sampler::work(const Sources& sources, std::span<const simd::Site> sites, Pixel first,
                               std::int32_t pixels) const {
    return {.layout = &layout_,
            .sites = sites,
            .image = sources.image.at({first.image, 0, 0}),
            .row_stride = static_cast<std::int32_t>(sources.image.row_stride),
            .column_stride = static_cast<std::int32_t>(sources.image.column_stride),
            .zeros = zeros_.data(),
            .first = first,
            .pixels = pixels,
            .offsets = sources.offset.strip(first),
            .masks = sources.mask.data != nullptr ? sources.mask.strip(first) : simd::Strip{}};
}

} // namespace convoy::cpu

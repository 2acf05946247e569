#include "cpu/sparse/sampled_readers.hpp"

#include "reference/deform/sampled_changes.hpp"

#include <algorithm>
#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;

/// A NaN offset has no sample, and is left out.
float largest_magnitude(const ImageView& view, Pixel pixel, std::int32_t channels) {
    std::array<float, 16> largest{};
    const auto include = [&](std::size_t slot, float value) {
        largest[slot] = std::max(largest[slot], std::abs(value));
    };
    const auto step = static_cast<std::int32_t>(largest.size());
    if (view.dtype == DType::float32 && view.channel_stride == 1 && channels >= step) {
        const float* values = static_cast<const float*>(view.data) + view.offset(pixel);
        for (std::int32_t first = 0; first < channels; first += step) {
            const float* part = values + std::min(first, channels - step);
#pragma omp simd
            for (std::int32_t slot = 0; slot < step; ++slot) {
                include(slot, part[slot]);
            }
        }
    } else {
        for (std::int32_t channel = 0; channel < channels; ++channel) {
            include(channel % step, view.at<float>(pixel, channel));
        }
    }
    return std::ranges::max(largest);
}

template <class Real> bool any_sample_touches(const SampledChanges& changes, std::span<const Tap> taps, Pixel pixel) {
    for (std::int32_t tap = 0; tap < std::ssize(taps); ++tap) {
        for (std::int32_t group = 0; group < changes.layout.groups; ++group) {
            if (changes.touches<Real>(pixel, group, tap, taps[tap])) {
                return true;
            }
        }
    }
    return false;
}

} // namespace

SampledReaders::SampledReaders(const Problem& problem) : layout_(problem), in_double_(needs_double(problem)) {
    for (std::int32_t tap = 0; tap < layout_.samples.taps; ++tap) {
        taps_.push_back(layout_.samples.tap_at(tap));
    }
}

void SampledReaders::add(const Inputs& inputs, const Tensor& changed, std::int32_t image, std::int32_t first,
                         std::int32_t end, std::uint32_t* dirty) const {
    const SampleLayout& layout = layout_.samples;
    const SampledChanges changes{layout, view_of(inputs[layout_.offset_index]), changed.data<std::uint32_t>()};
    if (std::all_of(changes.row_of(image, 0), changes.row_of(image + 1, 0), std::logical_not())) {
        return;
    }
    for (Pixel pixel{image, first, 0}; pixel.row < end; ++pixel.row, dirty += layout_.output.mask_words()) {
        for (pixel.column = 0; pixel.column < layout_.output.width; ++pixel.column) {
            std::uint32_t& word = dirty[pixel.column / 32];
            const std::uint32_t bit = 1U << pixel.column % 32;
            if ((word & bit) != 0) {
                continue;
            }
            const float largest = largest_magnitude(changes.offset, pixel, layout_.offset_channels);
            if (changes.may_touch(pixel, largest) && (in_double_ ? any_sample_touches<double>(changes, taps_, pixel)
                                                                 : any_sample_touches<float>(changes, taps_, pixel))) {
                word |= bit;
            }
        }
    }
}

} // namespace convoy::cpu

#pragma once

#include "common/image_view.hpp"

namespace convoy::portable {

/// `RmsThreshold` in two steps: the partial sums, in any order, and then their total.
struct RmsFormula {
    static constexpr int samples = 8192;
    static constexpr int partial_sums = 256;

    struct Partial {
        double squares;
        std::int32_t finite;
    };

    ImageView input;
    ImageSize size;
    std::int64_t sample_step;
    const float* shares;
    std::int64_t share_stride;
    float* thresholds;
    std::int64_t threshold_stride;

    CONVOY_PORTABLE Partial partial(std::int32_t image, int index) const {
        const std::int64_t elements = std::int64_t{size.channels} * size.height * size.width;
        Partial sum{};
        for (int sample = index; sample < samples; sample += partial_sums) {
            const std::int64_t element = sample * sample_step % elements;
            const std::int64_t position = element / size.channels;
            const Pixel pixel{image, static_cast<std::int32_t>(position / size.width),
                              static_cast<std::int32_t>(position % size.width)};
            const auto value = input.at<double>(pixel, element % size.channels);
            if (std::isfinite(value)) {
                sum.squares += value * value;
                ++sum.finite;
            }
        }
        return sum;
    }

    CONVOY_PORTABLE void finish(std::int32_t image, const Partial* partials) const {
        Partial total{};
        for (int index = 0; index < partial_sums; ++index) {
            total.squares += partials[index].squares;
            total.finite += partials[index].finite;
        }
        const double rms = total.finite > 0 ? std::sqrt(total.squares / total.finite) : 0;
        thresholds[image * threshold_stride] = static_cast<float>(shares[image * share_stride] * rms);
    }
};

} // namespace convoy::portable

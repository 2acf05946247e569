#pragma once

#include "reference/views/image_view.hpp"

namespace convoy::portable {

/// One input of `UpdateThresholds` that holds images.
struct ThresholdLayer {
    ImageView view;
    ImageSize size;
    std::int64_t sample_step;
    std::int32_t first_row;
    std::int32_t stream_images;

    /// From the start of an image.
    CONVOY_PORTABLE std::int64_t sample_offset(int number) const {
        const std::int64_t element = number * sample_step % (std::int64_t{size.channels} * size.height * size.width);
        const std::int64_t position = element / size.channels;
        const Pixel pixel{0, static_cast<std::int32_t>(position / size.width),
                          static_cast<std::int32_t>(position % size.width)};
        return view.offset(pixel, element % size.channels);
    }
    CONVOY_PORTABLE double sample(std::int32_t image, int number) const {
        return load<double>(view.data, view.dtype, image * view.image_stride + sample_offset(number));
    }
};

/// What is known of some of an image's samples.
struct SampleSum {
    double squares;
    float peak;
    std::int32_t peak_number;
    std::int32_t finite;

    CONVOY_PORTABLE void add(const SampleSum& other) {
        squares += other.squares;
        finite += other.finite;
        if (other.peak > peak) {
            peak = other.peak;
            peak_number = other.peak_number;
        }
    }
    CONVOY_PORTABLE void add(double value, int number) {
        if (std::isfinite(value)) {
            add({value * value, static_cast<float>(std::fabs(value)), number, 1});
        }
    }
};

/// `UpdateThresholds` for one image: ask `measures`, make the partial sums if so, and `finish`.
struct ThresholdFormula {
    static constexpr int samples = 8192;
    static constexpr int partial_sums = 256;
    static constexpr int period = 32;
    enum Field : std::uint8_t { threshold, rms, largest, runs, peak_number, peak, fields };

    struct Table {
        float* data;
        std::int64_t field_stride, row_stride;

        CONVOY_PORTABLE float& at(std::int32_t row, int field = 0) const {
            return data[field * field_stride + row * row_stride];
        }
    };

    Table commands, shares, before, after;

    CONVOY_PORTABLE bool measures(const ThresholdLayer& layer, std::int32_t image) const {
        const std::int32_t row = layer.first_row + image;
        if (commands.at(image / layer.stream_images) != 0 || shares.at(row) <= 0) {
            return false;
        }
        const int age = whole_below(before.at(row, runs), 2 * period);
        // Values far out of range make a huge threshold, which must go as soon as they do.
        return (age % 4 == 0 && (age & (age - 1)) == 0) ||
               4 * std::fabs(layer.sample(image, whole_below(before.at(row, peak_number), samples))) <
                   before.at(row, peak);
    }

    /// `partials` is null unless the image was measured.
    CONVOY_PORTABLE void finish(const ThresholdLayer& layer, std::int32_t image, const SampleSum* partials) const {
        const std::int32_t row = layer.first_row + image;
        const float command = commands.at(image / layer.stream_images);
        float state[fields];
        for (int field = 0; field < fields; ++field) {
            state[field] = command < 0 ? 0 : before.at(row, field);
        }
        if (partials != nullptr) {
            SampleSum total{};
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
            for (int index = 0; index < partial_sums; ++index) {
                total.add(partials[index]);
            }
            state[rms] = total.finite > 0 ? static_cast<float>(std::sqrt(total.squares / total.finite)) : 0;
            state[peak] = total.peak;
            state[peak_number] = static_cast<float>(total.peak_number);
        }
        if (command != 0) {
            state[threshold] = command < 0 ? -1 : INFINITY;
        } else if (shares.at(row) < 0) {
            state[threshold] = -1;
            state[largest] = 0;
        } else {
            const float share = shares.at(row);
            const float wanted = share == 0 ? 0 : share * state[rms];
            const bool refreshes = 2 * wanted < state[largest];
            const int age = whole_below(state[runs], 2 * period) + 1;
            state[threshold] = refreshes ? -1 : wanted;
            state[largest] = refreshes ? 0 : larger(state[largest], wanted);
            state[runs] = static_cast<float>(share == 0 ? 0 : age == 2 * period ? period : age);
        }
        for (int field = 0; field < fields; ++field) {
            after.at(row, field) = state[field];
        }
    }

private:
    CONVOY_PORTABLE static int whole_below(float value, int end) {
        return value >= 0 && value < static_cast<float>(end) ? static_cast<int>(value) : 0;
    }
};

} // namespace convoy::portable

#include <convoy/net/preprocess.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {
namespace {

/// An output index lies `weight` of the way from one source index to the next.
struct Tap {
    std::int64_t low;
    std::int64_t high;
    float weight;
};

std::vector<Tap> bilinear_taps(std::int64_t source, std::int64_t target) {
    const std::int64_t intervals = std::max<std::int64_t>(target - 1, 1);
    std::vector<Tap> taps(target);
    for (std::int64_t index = 0; index < target; ++index) {
        const std::int64_t low = index * (source - 1) / intervals;
        const std::int64_t rest = index * (source - 1) % intervals;
        taps[index] = {low, low + (rest > 0 ? 1 : 0), static_cast<float>(rest) / static_cast<float>(intervals)};
    }
    return taps;
}

/// Gives a picture's rows at the new width, in the network's channels. It keeps the last two.
class RowResampler {
public:
    RowResampler(const RgbView& picture, const InputFormat& format, std::int64_t width)
        : picture_(picture), format_(format), taps_(bilinear_taps(picture.width, width)),
          rows_(2 * width * format.channels) {}

    const float* row(std::int64_t index) {
        float* values = rows_.data() + index % 2 * std::ssize(taps_) * format_.channels;
        if (std::exchange(held_[index % 2], index) != index) {
            resample(picture_.pixels + index * (picture_.row_bytes > 0 ? picture_.row_bytes : 3 * picture_.width),
                     values);
        }
        return values;
    }

private:
    void resample(const std::uint8_t* source, float* values) const {
        const bool grey = format_.channels == 1;
        const bool rgb = format_.order == ChannelOrder::rgb;
        if (!grey && rgb && std::ssize(taps_) == picture_.width) {
            std::copy_n(source, 3 * picture_.width, values);
            return;
        }
        for (const Tap& tap : taps_) {
            const auto sample = [&](int channel) {
                const int low = source[3 * tap.low + channel];
                return static_cast<float>(low) + tap.weight * static_cast<float>(source[3 * tap.high + channel] - low);
            };
            const float red = sample(0);
            const float green = sample(1);
            const float blue = sample(2);
            if (grey) {
                // Rec. 601, in a form that keeps a grey pixel's value exactly.
                *values++ = green + 0.299F * (red - green) + 0.114F * (blue - green);
            } else {
                *values++ = rgb ? red : blue;
                *values++ = green;
                *values++ = rgb ? blue : red;
            }
        }
    }

    const RgbView& picture_;
    const InputFormat& format_;
    std::vector<Tap> taps_;
    std::vector<float> rows_;
    std::array<std::int64_t, 2> held_ = {-1, -1};
};

} // namespace

Placement place_picture(const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    const auto fits = [](std::int64_t size) { return size >= 1 && size <= max_extent; };
    require(fits(source_width) && fits(source_height) && fits(format.width) && fits(format.height),
            "cannot fit a picture of ", source_width, 'x', source_height, " to ", format.width, 'x', format.height);
    Placement place{.width = format.width, .height = format.height};
    if (format.fit == Fit::stretch) {
        return place;
    }
    if (format.width * source_height < format.height * source_width) {
        place.height = std::max<std::int64_t>(source_height * format.width / source_width, 1);
    } else {
        place.width = std::max<std::int64_t>(source_width * format.height / source_height, 1);
    }
    if (format.fit == Fit::letterbox) {
        place.left = (format.width - place.width) / 2;
        place.top = (format.height - place.height) / 2;
    }
    return place;
}

void preprocess(const RgbView& picture, const InputFormat& format, const HostTensor& batch, std::int64_t image) {
    const std::int64_t channels = format.channels;
    require(channels == 1 || channels == 3, "a picture cannot feed a network of ", channels, " input channels");
    const Placement place = place_picture(format, picture.width, picture.height);
    require(picture.pixels != nullptr && (picture.row_bytes == 0 || picture.row_bytes >= 3 * picture.width),
            "the picture has no pixels, or rows shorter than its width");
    const Shape& shape = batch.shape();
    require(batch && shape.size() == 4 && shape == Shape{shape[0], format.height, format.width, channels} &&
                image >= 0 && image < shape[0],
            batch.desc(), " has no image ", image, " of ", format.width, 'x', format.height, 'x', channels);

    require(std::all_of(format.deviation.begin(), format.deviation.begin() + channels,
                        [](float deviation) { return deviation > 0; }),
            "each channel's deviation must be above zero");

    // Tables as long as a row let the loops below vectorise whatever the channel count.
    const std::int64_t row_length = format.width * channels;
    std::vector<float> gains(row_length);
    std::vector<float> offsets(row_length);
    std::vector<float> blank(row_length);
    for (std::int64_t index = 0; index < row_length; ++index) {
        gains[index] = format.scale / format.deviation[index % channels];
        offsets[index] = -format.mean[index % channels] / format.deviation[index % channels];
        blank[index] = format.letterbox_sample * gains[index] + offsets[index];
    }

    RowResampler rows(picture, format, place.width);
    const std::vector<Tap> taps = bilinear_taps(picture.height, place.height);
    float* target = batch.floats().data() + image * format.height * row_length;
    for (std::int64_t row = -place.top; row < format.height - place.top; ++row, target += row_length) {
        const bool inside = row >= 0 && row < place.height;
        if (!inside || place.width < format.width) {
            std::ranges::copy(blank, target);
        }
        if (inside) {
            const float* low = rows.row(taps[row].low);
            const float* high = rows.row(taps[row].high);
            const float weight = taps[row].weight;
            float* filled = target + place.left * channels;
            for (std::int64_t i = 0, count = place.width * channels; i < count; ++i) {
                filled[i] = (low[i] + weight * (high[i] - low[i])) * gains[i] + offsets[i];
            }
        }
    }
}

HostTensor preprocess(const RgbView& picture, const InputFormat& format) {
    HostTensor frame(DType::float32, {1, format.height, format.width, format.channels});
    preprocess(picture, format, frame);
    return frame;
}

} // namespace convoy

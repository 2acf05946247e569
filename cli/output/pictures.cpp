#include "cli/output/pictures.hpp"

#include "video/draw.hpp"

#include <convoy/net/preprocess.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cli {
namespace {

/// The planes of an NCHW, NHWC or NHW tensor.
struct Planes {
    Planes(const HostTensor& tensor, std::size_t row_axis)
        : values(tensor.floats()), interleaved(row_axis + 2 < tensor.shape().size()), height(tensor.shape()[row_axis]),
          width(tensor.shape()[row_axis + 1]), channels(tensor.elements() / tensor.shape()[0] / height / width) {}

    float at(std::int64_t channel, std::int64_t x, std::int64_t y) const {
        return values[interleaved ? (y * width + x) * channels + channel : (channel * height + y) * width + x];
    }

    std::span<const float> values;
    bool interleaved;
    std::int64_t height, width, channels;
};

video::Picture denormalised(const Planes& planes, Placement part, const InputFormat& format) {
    part = {std::max<std::int64_t>(part.left, 0), std::max<std::int64_t>(part.top, 0),
            std::min(part.width, planes.width), std::min(part.height, planes.height)};
    video::check_picture_size("the picture to render", part.width, part.height);
    video::Picture picture(static_cast<int>(part.width), static_cast<int>(part.height));
    for (std::int64_t colour = 0; colour < 3; ++colour) {
        const std::int64_t channel = planes.channels != 3                        ? 0
                                     : format.channel_order == ChannelOrder::rgb ? colour
                                                                                 : 2 - colour;
        for (std::int64_t y = 0; y < part.height; ++y) {
            for (std::int64_t x = 0; x < part.width; ++x) {
                const float value = planes.at(channel, part.left + x, part.top + y);
                const float sample = (value * format.deviation[channel] + format.mean[channel]) / format.scale;
                picture.at(x, y)[colour] = sample > 0 ? std::lround(std::min(sample, 255.F)) : 0;
            }
        }
    }
    return picture;
}

/// The channel with the highest score, or a single channel's own number.
std::int64_t class_at(const Planes& planes, std::int64_t x, std::int64_t y) {
    std::int64_t best = 0;
    for (std::int64_t channel = 1; channel < planes.channels; ++channel) {
        best = planes.at(channel, x, y) > planes.at(best, x, y) ? channel : best;
    }
    return planes.channels > 1 || !(planes.at(0, x, y) > 0) ? best : std::lround(std::min(planes.at(0, x, y), 1e9F));
}

/// Class 0 is the background, and stays as it is.
void tint_by_class(video::Picture& picture, const Planes& planes, const Placement& part) {
    for (std::int64_t y = 0; y < picture.height; ++y) {
        for (std::int64_t x = 0; x < picture.width; ++x) {
            const std::int64_t column = part.left + x * part.width / picture.width;
            const std::int64_t row = part.top + y * part.height / picture.height;
            const bool is_kept = column >= 0 && column < planes.width && row >= 0 && row < planes.height;
            const std::int64_t index = is_kept ? class_at(planes, column, row) : 0;
            if (index > 0) {
                const video::Colour colour = video::distinct_colour(index);
                std::transform(colour.begin(), colour.end(), picture.at(x, y), picture.at(x, y),
                               [](int tint, int own) { return (tint + own) / 2; });
            }
        }
    }
}

/// The part of the output that the frame's own pixels cover. Those of a cropped frame reach past its edges.
Placement covered_part(const Planes& planes, const Content& input, const InputFormat& format) {
    const Placement place = input.picture ? place_picture(format, input.picture->width, input.picture->height)
                                          : Placement{0, 0, format.width, format.height};
    return {place.left * planes.width / format.width, place.top * planes.height / format.height,
            std::max<std::int64_t>(place.width * planes.width / format.width, 1),
            std::max<std::int64_t>(place.height * planes.height / format.height, 1)};
}

bool is_whole(float value) { return std::floor(value) == value; }

} // namespace

video::Picture picture_of_input(const Content& input, const InputFormat& format) {
    return input.picture ? input.picture->to_rgb()
                         : denormalised(Planes(input.tensor, 2), {0, 0, format.width, format.height}, format);
}

video::Picture picture_of_output(const HostTensor& output, const Content& input, const InputFormat& format) {
    const Planes planes(output, format.row_axis_in(output.shape()).value());
    const Placement part = covered_part(planes, input, format);
    if (output.shape().size() == 4 && planes.channels == format.channels) {
        return denormalised(planes, part, format);
    }
    if (planes.channels == 1 && !std::ranges::all_of(planes.values, is_whole)) {
        return denormalised(planes, part, InputFormat());
    }
    video::Picture picture = picture_of_input(input, format);
    tint_by_class(picture, planes, part);
    return picture;
}

} // namespace convoy::cli

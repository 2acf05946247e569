#include "vision/placement.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

// Each library rounds in its own way, and one pixel moves a detector's scores.
namespace convoy {
namespace {

std::int64_t at_least_one(double size) { return static_cast<std::int64_t>(std::max(size, 1.0)); }

double factor_to_fit(std::int64_t source_width, std::int64_t source_height, std::int64_t width, std::int64_t height) {
    return std::min(double(width) / double(source_width), double(height) / double(source_height));
}

Placement letterboxed(const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    if (format.resizing == Resizing::darknet) {
        return {.width = std::clamp<std::int64_t>(source_width * format.height / source_height, 1, format.width),
                .height = std::clamp<std::int64_t>(source_height * format.width / source_width, 1, format.height)};
    }
    if (format.fit == Fit::letterbox_top_left) { // As YOLOX does.
        const double factor = factor_to_fit(source_width, source_height, format.width, format.height);
        return {.width = at_least_one(double(source_width) * factor),
                .height = at_least_one(double(source_height) * factor)};
    }
    if (format.fit_width > 0 && format.fit_height > 0) {
        const Placement place = net::scaled_to_fit(source_width, source_height, format.fit_width, format.fit_height);
        if (place.width <= format.width && place.height <= format.height) {
            return place;
        }
    }
    return net::scaled_to_fit(source_width, source_height, format.width, format.height);
}

/// As torchvision's `Resize` of the shorter side, and then its `CenterCrop`.
Placement cropped(const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    require(format.crop_fraction > 0 && format.crop_fraction <= 1, "the crop fraction is above 0 and at most 1, not ",
            format.crop_fraction);
    const double least_width = std::floor(double(format.width) / format.crop_fraction);
    const double least_height = std::floor(double(format.height) / format.crop_fraction);
    const double width = std::max(least_width, least_height * double(source_width) / double(source_height));
    const double height = std::max(least_height, least_width * double(source_height) / double(source_width));
    require(std::max(width, height) <= double(max_extent), "cannot crop a picture of ", source_width, 'x',
            source_height, " to ", format.width, 'x', format.height);
    const auto start = [](std::int64_t size, std::int64_t kept) { return -std::llrint(double(size - kept) / 2); };
    return {start(at_least_one(width), format.width), start(at_least_one(height), format.height), at_least_one(width),
            at_least_one(height)};
}

} // namespace

Placement net::scaled_to_fit(std::int64_t source_width, std::int64_t source_height, std::int64_t width,
                             std::int64_t height) {
    const double factor = factor_to_fit(source_width, source_height, width, height);
    return {.width = at_least_one(std::rint(double(source_width) * factor)),
            .height = at_least_one(std::rint(double(source_height) * factor))};
}

Placement place_picture(const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    const auto fits = [](std::int64_t size) { return size >= 1 && size <= max_extent; };
    require(fits(source_width) && fits(source_height) && fits(format.width) && fits(format.height),
            "cannot fit a picture of ", source_width, 'x', source_height, " to ", format.width, 'x', format.height);
    if (format.fit == Fit::stretch) {
        return {.width = format.width, .height = format.height};
    }
    if (format.fit == Fit::crop) {
        return cropped(format, source_width, source_height);
    }
    Placement place = letterboxed(format, source_width, source_height);
    if (format.fit == Fit::letterbox) {
        place.left = (format.width - place.width) / 2;
        place.top = (format.height - place.height) / 2;
    }
    return place;
}

bool stays_in_8_bits(const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    const Placement place = place_picture(format, source_width, source_height);
    const bool has_bars = place.width < format.width || place.height < format.height;
    const bool keeps_colours = place.width == source_width && place.height == source_height && format.channels == 3;
    return (format.resizing != Resizing::darknet || keeps_colours) &&
           (!has_bars || format.fill == std::round(std::clamp(format.fill, 0.0F, 255.0F)));
}

net::Normalisation net::normalisation_of(const InputFormat& format) {
    Normalisation made;
    for (std::int64_t channel = 0; channel < format.channels; ++channel) {
        require(format.deviation[channel] > 0, "each channel's deviation must be above zero");
        made.gains[channel] = format.scale / format.deviation[channel];
        made.offsets[channel] = -format.mean[channel] / format.deviation[channel];
    }
    return made;
}

} // namespace convoy

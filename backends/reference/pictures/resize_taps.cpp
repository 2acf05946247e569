#include "reference/pictures/resize_taps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy::portable {
namespace {

void add_corner_tap(AxisTaps& axis, std::int64_t source, std::int64_t target, std::int64_t index) {
    const std::int64_t intervals = std::max<std::int64_t>(target - 1, 1);
    const auto low = static_cast<std::int32_t>(index * (source - 1) / intervals);
    const std::int64_t rest = index * (source - 1) % intervals;
    axis.taps.push_back({low, low + (rest > 0 ? 1 : 0), static_cast<float>(rest) / static_cast<float>(intervals)});
}

/// Past the first or the last row, OpenCV blends that row with itself, which rounds otherwise than taking it whole.
void add_opencv_tap(AxisTaps& axis, std::int64_t source, std::int64_t target, std::int64_t index, bool is_vertical) {
    const auto position = static_cast<float>((double(index) + 0.5) * (1 / (double(target) / double(source))) - 0.5);
    const auto low = static_cast<std::int64_t>(std::floor(position));
    const float weight = is_vertical || (low >= 0 && low < source - 1) ? position - std::floor(position) : 0;
    const auto inside = [&](std::int64_t at) { return std::int32_t(std::clamp<std::int64_t>(at, 0, source - 1)); };
    axis.taps.push_back({inside(low), inside(weight > 0 ? low + 1 : low), weight});
    for (const float share : {1 - weight, weight}) {
        axis.weights.push_back(static_cast<std::int32_t>(std::lrint(share * (1 << opencv_weight_bits))));
    }
}

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys' cubic, with a = -0.5.
double cubic(double distance) {
    if (distance < 1) {
        return (1.5 * distance - 2.5) * distance * distance + 1;
    }
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

/// The filter widens by the factor by which the picture shrinks.
void add_pillow_tap(AxisTaps& axis, std::int64_t source, std::int64_t target, std::int64_t index, bool is_cubic) {
    const double scale = double(source) / double(target), widening = std::max(scale, 1.0);
    const double support = (is_cubic ? 2 : 1) * widening, centre = (double(index) + 0.5) * scale;
    const auto low = static_cast<std::int32_t>(std::max(centre - support + 0.5, 0.0));
    const auto end = static_cast<std::int32_t>(std::min(centre + support + 0.5, double(source)));
    axis.span = static_cast<std::int32_t>(std::min(2 * std::ceil(support) + 1, double(source)));
    std::vector<double> weights(axis.span);
    for (std::int32_t at = low; at < end; ++at) {
        weights[at - low] = (is_cubic ? cubic : triangle)(std::abs((at - centre + 0.5) * (1 / widening)));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    axis.taps.push_back({low, end - 1, 0});
    for (const double weight : weights) {
        axis.weights.push_back(static_cast<std::int32_t>(std::lround(weight / sum * (1 << pillow_weight_bits))));
    }
}

} // namespace

AxisTaps axis_taps(Resizing resizing, std::int64_t source, std::int64_t target, std::int64_t first, std::int64_t end,
                   bool is_vertical) {
    AxisTaps axis{.span = resizing == Resizing::opencv ? 2 : 0};
    for (std::int64_t index = first; index < end; ++index) {
        if (resizing == Resizing::darknet) {
            add_corner_tap(axis, source, target, index);
        } else if (resizing == Resizing::opencv) {
            add_opencv_tap(axis, source, target, index, is_vertical);
        } else {
            add_pillow_tap(axis, source, target, index, resizing == Resizing::pillow_bicubic);
        }
    }
    return axis;
}

} // namespace convoy::portable

#include "vision/results/overlaps.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {

BoxGaussian::BoxGaussian(const std::array<Point, 4>& corners)
    : x((corners[0].x + corners[2].x) / 2), y((corners[0].y + corners[2].y) / 2) {
    // An even spread along a side has a variance of a twelfth of its length squared.
    for (const Point& end : {corners[1], corners[3]}) {
        const double across = end.x - corners[0].x, down = end.y - corners[0].y;
        xx += across * across / 12;
        yy += down * down / 12;
        xy += across * down / 12;
    }
}

float overlap(const BoxGaussian& a, const BoxGaussian& b) {
    const auto determinant = [](double xx, double yy, double xy) { return std::max(xx * yy - xy * xy, 0.0); };
    const double xx = (a.xx + b.xx) / 2, yy = (a.yy + b.yy) / 2, xy = (a.xy + b.xy) / 2;
    const double mean = determinant(xx, yy, xy), own = determinant(a.xx, a.yy, a.xy) * determinant(b.xx, b.yy, b.xy);
    if (!(mean > 0 && own > 0)) {
        return 0;
    }
    const double x = a.x - b.x, y = a.y - b.y;
    const double exponent = (yy * x * x - 2 * xy * x * y + xx * y * y) / (8 * mean);
    constexpr double far_apart = 20; // Float32 shows no overlap from here on.
    if (exponent > far_apart) {
        return 0;
    }
    const double bhattacharyya = std::exp(-exponent) * std::sqrt(std::sqrt(own) / mean);
    return static_cast<float>(1 - std::sqrt(std::max(1 - bhattacharyya, 0.0)));
}

float overlap(const Mask& a, const Mask& b) {
    std::int64_t both = 0;
    for (std::int64_t y = std::max(a.top, b.top); y < std::min(a.top + a.height, b.top + b.height); ++y) {
        for (std::int64_t x = std::max(a.left, b.left); x < std::min(a.left + a.width, b.left + b.width); ++x) {
            both += a.pixels[(y - a.top) * a.width + x - a.left] & b.pixels[(y - b.top) * b.width + x - b.left];
        }
    }
    const std::int64_t either = std::ranges::count(a.pixels, 1) + std::ranges::count(b.pixels, 1) - both;
    return either > 0 ? static_cast<float>(both) / static_cast<float>(either) : 1;
}

float keypoint_similarity(const Detection& a, const Detection& b) {
    // A deviation of a tenth of the box's mean side is about the mean of COCO's for a person.
    const double variance = std::max(0.01 * (area_of(a.box) + area_of(b.box)) / 2, 1.0);
    double sum = 0, weights = 0;
    for (std::size_t index = 0; index < std::min(a.keypoints.size(), b.keypoints.size()); ++index) {
        const Keypoint &ours = a.keypoints[index], &theirs = b.keypoints[index];
        const double x = ours.x - theirs.x, y = ours.y - theirs.y, weight = std::max(ours.score, theirs.score);
        const double nearness = std::exp(-(x * x + y * y) / (2 * variance));
        if (weight > 0) {
            sum += std::isnan(nearness) ? 0 : weight * nearness;
            weights += weight;
        }
    }
    return weights > 0 ? static_cast<float>(sum / weights) : 1;
}

} // namespace convoy::net

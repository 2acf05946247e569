#pragma once

#include <convoy/net/detection.hpp>

#include <algorithm>

namespace convoy::net {

inline float area_of(const Box& box) {
    return std::max(0.F, box.right - box.left) * std::max(0.F, box.bottom - box.top);
}

inline float shared_area(const Box& a, const Box& b) {
    return area_of(
        {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
}

/// The intersection over the union; zero if the union is empty.
inline float overlap(const Box& a, const Box& b) {
    const float both = shared_area(a, b);
    return both > 0 ? both / (area_of(a) + area_of(b) - both) : 0;
}

/// The normal distribution with a rotated box's centre and covariance.
struct BoxGaussian {
    explicit BoxGaussian(const std::array<Point, 4>& corners);

    double x = 0, y = 0;
    double xx = 0, yy = 0, xy = 0;
};

/// One minus their Hellinger distance: ProbIoU, after Llerena et al., "Gaussian Bounding Boxes and Probabilistic
/// Intersection-over-Union for Object Detection".
float overlap(const BoxGaussian& a, const BoxGaussian& b);

/// The intersection over the union; 1 if both are empty.
float overlap(const Mask& a, const Mask& b);

/// From 0 to 1, like COCO's object key-point similarity, with one tolerance for all points. Each counts by its higher
/// score.
float keypoint_similarity(const Detection& a, const Detection& b);

} // namespace convoy::net

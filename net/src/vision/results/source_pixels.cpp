#include <convoy/net/detection.hpp>

#include "vision/results/masks.hpp"

#include <convoy/net/preprocess.hpp>

#include <algorithm>

namespace convoy {
namespace {

/// From the network's pixels to a picture's.
class SourceMap {
public:
    SourceMap(const InputFormat& format, std::int64_t width, std::int64_t height)
        : place_(place_picture(format, width, height)), width_(double(width)), height_(double(height)) {}

    Point operator()(const Point& point) const {
        return {static_cast<float>((point.x - double(place_.left)) * width_ / double(place_.width)),
                static_cast<float>((point.y - double(place_.top)) * height_ / double(place_.height))};
    }

    Point clipped(const Point& point) const {
        const auto [x, y] = (*this)(point);
        return {std::clamp(x, 0.F, float(width_)), std::clamp(y, 0.F, float(height_))};
    }

    Box operator()(const Box& box) const {
        return between((*this)(Point{box.left, box.top}), (*this)(Point{box.right, box.bottom}));
    }

    Box clipped(const Box& box) const {
        return between(clipped(Point{box.left, box.top}), clipped(Point{box.right, box.bottom}));
    }

    Box picture() const { return {0, 0, float(width_), float(height_)}; }

private:
    static Box between(const Point& first, const Point& last) { return {first.x, first.y, last.x, last.y}; }

    Placement place_;
    double width_, height_;
};

/// A tensor is its own source, padding and all.
SourceMap tensor_map(const InputFormat& format) {
    return {{.width = format.width, .height = format.height}, format.width, format.height};
}

} // namespace

Box to_source(const Box& box, const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    return SourceMap(format, source_width, source_height).clipped(box);
}

Box clipped(const Box& box, const InputFormat& format) { return tensor_map(format).clipped(box); }

Detection in_source(Detection object, const InputFormat& format, std::int64_t source_width,
                    std::int64_t source_height) {
    const SourceMap map = source_width == 0 ? tensor_map(format) : SourceMap(format, source_width, source_height);
    object.box = map.clipped(object.box);
    for (Keypoint& point : object.keypoints) {
        const auto [x, y] = map.clipped(Point{point.x, point.y});
        point = {x, y, point.score};
    }
    if (object.mask) {
        object.mask->extent = map(object.mask->extent);
        net::keep_to_picture(*object.mask, map.picture());
    }
    if (object.corners) {
        std::ranges::transform(*object.corners, object.corners->begin(), map);
    }
    return object;
}

std::vector<Detection> in_source(std::vector<Detection> objects, const InputFormat& format, std::int64_t source_width,
                                 std::int64_t source_height) {
    for (Detection& object : objects) {
        object = in_source(std::move(object), format, source_width, source_height);
    }
    std::erase_if(objects, net::has_empty_mask);
    return objects;
}

} // namespace convoy

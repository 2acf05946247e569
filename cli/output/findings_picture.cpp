#include "cli/output/findings_picture.hpp"

#include "cli/output/console.hpp"
#include "video/draw.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cli {
namespace {

constexpr int class_line_spacing = 40;
constexpr float least_keypoint_score = 0.5F;

/// A model with as many key points as COCO's person is taken to have those.
constexpr std::size_t person_keypoints = 17;
constexpr std::array<std::pair<std::size_t, std::size_t>, 16> person_limbs = {{{0, 1},
                                                                               {0, 2},
                                                                               {1, 3},
                                                                               {2, 4},
                                                                               {5, 6},
                                                                               {5, 7},
                                                                               {7, 9},
                                                                               {6, 8},
                                                                               {8, 10},
                                                                               {5, 11},
                                                                               {6, 12},
                                                                               {11, 12},
                                                                               {11, 13},
                                                                               {13, 15},
                                                                               {12, 14},
                                                                               {14, 16}}};

void draw_keypoints(video::Picture& picture, const std::vector<Keypoint>& points, const video::Colour& colour) {
    if (points.size() == person_keypoints) {
        for (const auto& [first, second] : person_limbs) {
            const Keypoint &from = points[first], &to = points[second];
            if (std::min(from.score, to.score) >= least_keypoint_score) {
                video::draw_line(picture, {from.x, from.y}, {to.x, to.y}, colour);
            }
        }
    }
    for (std::int64_t index = 0; index < std::ssize(points); ++index) {
        if (points[index].score >= least_keypoint_score) {
            video::draw_dot(picture, {points[index].x, points[index].y}, video::distinct_colour(index));
        }
    }
}

void draw_object(video::Picture& picture, const Detection& object, const std::string& caption) {
    const video::Colour colour = video::distinct_colour(object.class_index);
    const Mask mask = mask_of(object);
    video::tint_part(picture, mask.pixels.data(),
                     video::rectangle(mask.left, mask.top, mask.left + mask.width, mask.top + mask.height), colour);
    draw_keypoints(picture, object.keypoints, colour);
    Box box = object.box;
    if (object.corners) {
        Point last = object.corners->back();
        for (const Point& corner : *object.corners) {
            video::draw_line(picture, {last.x, last.y}, {corner.x, corner.y}, colour);
            last = corner;
        }
        const float x = std::clamp(std::ranges::min(*object.corners, {}, &Point::y).x, box.left, box.right);
        box = {x, box.top, x, box.top}; // The caption alone, at the highest corner.
    }
    video::draw_box(picture, video::rectangle(box.left, box.top, box.right, box.bottom), caption, colour);
}

} // namespace

void draw_findings(video::Picture& picture, const std::vector<Finding>& findings) {
    // The best go on top.
    for (int rank = static_cast<int>(findings.size()) - 1; rank >= 0; --rank) {
        const auto& [class_index, label, score, object] = findings[rank];
        const std::string caption = text(label, " ", decimal(score, 2));
        if (object) {
            draw_object(picture, *object, caption);
        } else {
            const int line = (rank + 1) * std::max(picture.height / class_line_spacing, 14);
            video::draw_box(picture, {0, line, 0, line}, caption, video::distinct_colour(class_index));
        }
    }
}

} // namespace convoy::cli

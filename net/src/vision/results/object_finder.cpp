#include "vision/results/object_finder.hpp"

#include "vision/results/masks.hpp"
#include "vision/results/overlaps.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

namespace convoy::net {
namespace {

Box box_of(const float* row) { return {row[2], row[3], row[4], row[5]}; }

std::array<Point, 4> corners_of(const float* row) {
    const auto [left, top, right, bottom] = box_of(row);
    const float cosine = std::cos(row[candidate_fields]), sine = std::sin(row[candidate_fields]);
    const auto corner = [&, x = (left + right) / 2, y = (top + bottom) / 2](float across, float down) {
        return Point{x + across * cosine - down * sine, y + across * sine + down * cosine};
    };
    const float across = (right - left) / 2, down = (bottom - top) / 2;
    return {corner(across, down), corner(across, -down), corner(-across, -down), corner(-across, down)};
}

bool has_valid_extras(const Head& head) {
    switch (head.extras) {
    case Extras::keypoints:
        return (head.keypoint_fields == 2 || head.keypoint_fields == 3) &&
               head.extra_fields % head.keypoint_fields == 0;
    case Extras::angle: return head.extra_fields == 1;
    default: return true;
    }
}

/// `shared` is the boxes' overlap.
bool suppresses_by_distance(const Box& a, const Box& b, float shared, float limit, float exponent,
                            const InputFormat& format) {
    // Darknet measures in shares of the input's width and height, which matters when those differ.
    const float aspect = static_cast<float>(format.width) / static_cast<float>(format.height);
    const auto squared = [&](float x, float y) { return x * x + y * aspect * y * aspect; };
    const float distance = squared(a.left + a.right - b.left - b.right, a.top + a.bottom - b.top - b.bottom) / 4;
    const float diagonal = squared(std::max(a.right, b.right) - std::min(a.left, b.left),
                                   std::max(a.bottom, b.bottom) - std::min(a.top, b.top));
    return shared - std::pow(distance / diagonal, exponent) > limit;
}

} // namespace

DetectionDefaults settled(const Model& model, const DetectionOptions& options) {
    require(!model.heads.empty(), "the model is no detector");
    DetectionDefaults settings = model.detection;
    settings.threshold = options.threshold == DetectionOptions::from_model ? settings.threshold : options.threshold;
    settings.nms = options.nms == DetectionOptions::from_model ? settings.nms : options.nms;
    settings.max_detections = options.max_detections.value_or(settings.max_detections);
    require(settings.threshold >= 0 && settings.threshold <= 1 && settings.nms >= 0 && settings.nms <= 1,
            "the score threshold and the suppression overlap must be from 0 to 1, not ", settings.threshold, " and ",
            settings.nms);
    return settings;
}

ObjectFinder::ObjectFinder(const Model& model, std::span<const Tensor> outputs, const DetectionOptions& options)
    : settings_(settled(model, options)), head_(model.heads[0]), format_(model.input),
      suppression_exponent_(model.suppression_exponent), max_candidates_(options.max_candidates),
      is_wanted_(std::ranges::max(model.heads, {}, &Head::classes).classes, options.classes.empty()) {
    for (const std::int64_t index : options.classes) {
        require(index >= 0 && index < std::ssize(is_wanted_), "the model has no class ", index, ": it has ",
                is_wanted_.size());
        is_wanted_[index] = true;
    }
    for (const Head& head : model.heads) {
        require(has_valid_extras(head) && head.extras == head_.extras && head.extra_fields == head_.extra_fields,
                "a head's ", head.extra_fields, " extra fields do not suit their kind, or the other heads");
    }
    if (head_.extras == Extras::mask_weights) {
        require(head_.prototypes < outputs.size() && outputs[head_.prototypes].desc().rank() == 4 &&
                    outputs[head_.prototypes].shape()[1] == head_.extra_fields,
                "output ", head_.prototypes, " does not hold ", head_.extra_fields, " prototypes of masks");
        prototypes_ = outputs[head_.prototypes];
    }
}

std::vector<const float*> ObjectFinder::best_first(const CandidateRows& rows) const {
    const std::size_t fields = candidate_fields + head_.extra_fields, count = rows.size() / fields;
    // Scores are positive, so their bits sort as they do. Whole numbers sort quicker than pairs.
    std::vector<std::uint64_t> keys;
    keys.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
        const float* row = &rows[index * fields];
        if (is_wanted_[static_cast<std::size_t>(row[0])] &&
            (head_.extras != Extras::angle || std::isfinite(row[candidate_fields]))) {
            keys.push_back(std::uint64_t{~std::bit_cast<std::uint32_t>(row[1])} << 32 | index);
        }
    }
    if (keys.size() > max_candidates_) {
        std::ranges::nth_element(keys, keys.begin() + static_cast<std::ptrdiff_t>(max_candidates_));
        keys.resize(max_candidates_);
    }
    std::ranges::sort(keys);
    std::vector<const float*> order(keys.size());
    std::ranges::transform(keys, order.begin(), [&](std::uint64_t key) { return &rows[(key & UINT32_MAX) * fields]; });
    return order;
}

std::int64_t ObjectFinder::group_of(const float* row) const {
    return settings_.suppresses_across_classes ? 0 : static_cast<std::int64_t>(row[0]);
}

std::vector<const float*> ObjectFinder::keep_upright(std::span<const float* const> rows) const {
    std::vector<const float*> kept;
    std::map<std::int64_t, std::vector<Box>> groups;
    for (auto row = rows.begin(); row != rows.end() && kept.size() < settings_.max_detections; ++row) {
        std::vector<Box>& better = groups[group_of(*row)];
        const Box box = box_of(*row);
        if (settings_.nms == 0 || std::ranges::none_of(better, [&](const Box& other) {
                const float shared = overlap(other, box);
                return shared > settings_.nms &&
                       (!suppression_exponent_ ||
                        suppresses_by_distance(other, box, shared, settings_.nms, *suppression_exponent_, format_));
            })) {
            better.push_back(box);
            kept.push_back(*row);
        }
    }
    return kept;
}

std::vector<const float*> ObjectFinder::keep_rotated(std::span<const float* const> rows) const {
    std::vector<const float*> kept;
    std::map<std::int64_t, std::vector<BoxGaussian>> groups;
    for (auto row = rows.begin(); row != rows.end() && kept.size() < settings_.max_detections; ++row) {
        std::vector<BoxGaussian>& better = groups[group_of(*row)];
        const BoxGaussian box(corners_of(*row));
        if (settings_.nms == 0 || std::ranges::none_of(better, [&](const BoxGaussian& other) {
                return overlap(other, box) > settings_.nms;
            })) {
            kept.push_back(*row);
        }
        better.push_back(box); // As in Ultralytics, a rotated box that was dropped still drops others.
    }
    return kept;
}

Detection ObjectFinder::object_of(const float* row) const {
    Detection object{static_cast<std::int64_t>(row[0]), row[1], box_of(row)};
    if (head_.extras == Extras::keypoints) {
        for (std::int64_t first = 0; first < head_.extra_fields; first += head_.keypoint_fields) {
            const float* point = row + candidate_fields + first;
            object.keypoints.push_back({point[0], point[1], head_.keypoint_fields == 3 ? point[2] : 1});
        }
    } else if (head_.extras == Extras::angle) {
        const std::array<Point, 4>& corners = object.corners.emplace(corners_of(row));
        const auto [left, right] = std::ranges::minmax(corners, {}, &Point::x);
        const auto [top, bottom] = std::ranges::minmax(corners, {}, &Point::y);
        object.box = {left.x, top.y, right.x, bottom.y};
    }
    return object;
}

Objects ObjectFinder::find(std::span<const std::int64_t> images, std::span<const CandidateRows> rows,
                           const ReadMasks& read_masks) const {
    Objects found(images.size());
    std::vector<MaskReader::Request> requests;
    for (std::size_t index = 0; index < images.size(); ++index) {
        const std::vector<const float*> candidates = best_first(rows[index]);
        const std::vector<const float*> kept =
            head_.extras == Extras::angle ? keep_rotated(candidates) : keep_upright(candidates);
        found[index].reserve(kept.size()); // The requests point into it.
        for (const float* row : kept) {
            Detection& object = found[index].emplace_back(object_of(row));
            if (prototypes_) {
                requests.push_back({&object, images[index], row + candidate_fields});
            }
        }
    }
    if (prototypes_) {
        read_masks(requests);
        for (std::vector<Detection>& objects : found) {
            std::erase_if(objects, has_empty_mask);
        }
    }
    return found;
}

} // namespace convoy::net

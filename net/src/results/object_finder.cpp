#include "results/object_finder.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

bool suppresses(const Box& a, const Box& b, float limit, std::optional<float> exponent, const InputFormat& format) {
    const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
    const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
    if (width <= 0 || height <= 0) {
        return false;
    }
    const auto area = [](const Box& box) { return (box.right - box.left) * (box.bottom - box.top); };
    const float overlap = width * height / (area(a) + area(b) - width * height);
    if (!exponent || overlap <= limit) {
        return overlap > limit;
    }
    // Darknet measures in shares of the input's width and height, which matters when those differ.
    const float aspect = static_cast<float>(format.width) / static_cast<float>(format.height);
    const auto squared = [&](float x, float y) { return x * x + y * aspect * y * aspect; };
    const float distance = squared(a.left + a.right - b.left - b.right, a.top + a.bottom - b.top - b.bottom) / 4;
    const float diagonal = squared(std::max(a.right, b.right) - std::min(a.left, b.left),
                                   std::max(a.bottom, b.bottom) - std::min(a.top, b.top));
    return overlap - std::pow(distance / diagonal, *exponent) > limit;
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

ObjectFinder::ObjectFinder(const Model& model, std::span<const Tensor> /*outputs*/, const DetectionOptions& options)
    : settings_(settled(model, options)), head_(model.heads[0]), format_(model.input),
      suppression_exponent_(model.suppression_exponent), max_candidates_(options.max_candidates),
      is_wanted_(std::ranges::max(model.heads, {}, &Head::classes).classes, options.classes.empty()) {
    for (const std::int64_t index : options.classes) {
        require(index >= 0 && index < std::ssize(is_wanted_), "the model has no class ", index, ": it has ",
                is_wanted_.size());
        is_wanted_[index] = true;
    }
}

std::vector<const float*> ObjectFinder::best_first(const CandidateRows& rows) const {
    std::vector<const float*> order;
    for (std::size_t start = 0; start < rows.size(); start += candidate_fields + head_.extra_fields) {
        if (is_wanted_[static_cast<std::size_t>(rows[start])]) {
            order.push_back(&rows[start]);
        }
    }
    const auto last = order.begin() + static_cast<std::ptrdiff_t>(std::min(order.size(), max_candidates_));
    std::ranges::partial_sort(order, last,
                              [](const float* a, const float* b) { return a[1] != b[1] ? a[1] > b[1] : a < b; });
    order.erase(last, order.end());
    return order;
}

std::vector<std::vector<Detection>> ObjectFinder::find(Stream& /*stream*/, std::span<const std::int64_t> /*images*/,
                                                       std::span<const CandidateRows> rows) {
    std::vector<std::vector<Detection>> found;
    for (const CandidateRows& own : rows) {
        std::vector<Detection>& detections = found.emplace_back();
        std::map<std::int64_t, std::vector<Box>> kept_by_class;
        for (const float* row : best_first(own)) {
            const Detection candidate{static_cast<std::int64_t>(row[0]), row[1], {row[2], row[3], row[4], row[5]}};
            std::vector<Box>& kept = kept_by_class[candidate.class_index];
            if (detections.size() < settings_.max_detections &&
                (settings_.nms == 0 || std::ranges::none_of(kept, [&](const Box& better) {
                     return suppresses(better, candidate.box, settings_.nms, suppression_exponent_, format_);
                 }))) {
                kept.push_back(candidate.box);
                detections.push_back(candidate);
            }
        }
    }
    return found;
}

} // namespace convoy::net

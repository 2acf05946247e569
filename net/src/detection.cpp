#include <convoy/net/detection.hpp>

#include "box_lists.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

bool is_finite(const Box& box) { return std::isfinite(box.right - box.left) && std::isfinite(box.bottom - box.top); }

/// A little under the value whose sigmoid is `probability`, so that most values are rejected without an exponential.
float logit_bound(float probability) {
    const float bounded = std::min(probability, 0.999F);
    return bounded > 0 ? std::log(bounded / (1 - bounded)) - 0.01F : -infinity;
}

/// Keeps the best of the detections that it is offered. Of equal scores the earlier wins.
class Candidates {
public:
    explicit Candidates(const DetectionOptions& options) : floor_(options.threshold), limit_(options.max_candidates) {}

    /// What a score must exceed. It rises once there are too many.
    float floor() const { return floor_; }

    void add(const Detection& detection) {
        kept_.push_back(detection);
        if (kept_.size() / 2 > limit_) {
            trim();
        }
    }

    std::vector<Detection> best_first() {
        trim();
        return std::move(kept_);
    }

private:
    void trim() {
        std::ranges::stable_sort(kept_, std::greater(), &Detection::score);
        if (kept_.size() > limit_) {
            floor_ = kept_[limit_].score;
            kept_.resize(limit_);
        }
    }

    float floor_;
    std::size_t limit_;
    std::vector<Detection> kept_;
};

/// Reads the boxes of one head from one image of its output.
class HeadDecoder {
public:
    HeadDecoder(const Head& head, const InputFormat& format, const HostTensor& output, std::int64_t image)
        : head_(head), format_(format), field_step_(head.kind == HeadKind::gaussian_yolo ? 2 : 1),
          fields_(4 * field_step_ + 1 + head.classes), activated_(head.kind == HeadKind::yolo_new_coords) {
        const Shape& shape = output.shape();
        require(shape.size() == 4 && head.classes > 0 && shape[1] == fields_ * std::ssize(head.anchors) && image >= 0 &&
                    image < shape[0],
                "the output ", output.desc(), " has no image ", image, " with ", head.anchors.size(), " boxes of ",
                head.classes, " classes for each cell");
        rows_ = shape[2];
        columns_ = shape[3];
        cells_ = rows_ * columns_;
        values_ = output.floats().data() + image * shape[1] * cells_;
    }

    void decode(Candidates& candidates) const {
        // A region's classes without softmax are unbounded, so its objectness rules nothing out.
        const bool bounded = head_.kind != HeadKind::region || head_.softmax;
        const float least = !bounded ? -infinity : activated_ ? candidates.floor() : logit_bound(candidates.floor());
        const float* block = values_;
        for (const Anchor& anchor : head_.anchors) {
            const float* objectness = block + 4 * field_step_ * cells_;
            for (std::int64_t cell = 0; cell < cells_; ++cell) {
                if (objectness[cell] > least) {
                    decode_box(block + cell, cell, anchor, candidates);
                }
            }
            block += fields_ * cells_;
        }
    }

private:
    float probability(float value) const { return activated_ ? value : sigmoid(value); }

    void decode_box(const float* fields, std::int64_t cell, const Anchor& anchor, Candidates& candidates) const {
        const Box box = box_of(fields, cell, anchor);
        if (!is_finite(box)) {
            return;
        }
        float confidence = probability(fields[4 * field_step_ * cells_]);
        if (head_.kind == HeadKind::gaussian_yolo) {
            float sigmas = 0;
            for (const std::int64_t field : {1, 3, 5, 7}) {
                sigmas += sigmoid(fields[field * cells_]);
            }
            confidence *= 1 - sigmas / 4;
        }

        const float* classes = fields + (4 * field_step_ + 1) * cells_;
        const auto offer_above = [&](float least, const auto& probability_of) {
            for (std::int64_t index = 0; index < head_.classes; ++index) {
                const float value = classes[index * cells_];
                const float score = value > least ? confidence * probability_of(value) : 0;
                if (score > candidates.floor() && score < infinity) {
                    candidates.add({index, score, box});
                }
            }
        };
        if (head_.kind == HeadKind::region && head_.softmax) {
            float highest = -infinity;
            float sum = 0;
            for (std::int64_t index = 0; index < head_.classes; ++index) {
                highest = std::max(highest, classes[index * cells_]);
            }
            for (std::int64_t index = 0; index < head_.classes; ++index) {
                sum += std::exp(classes[index * cells_] - highest);
            }
            offer_above(-infinity, [&](float value) { return std::exp(value - highest) / sum; });
        } else if (head_.kind == HeadKind::region || activated_) {
            offer_above(0, std::identity());
        } else {
            offer_above(logit_bound(candidates.floor() / confidence), sigmoid);
        }
    }

    Box box_of(const float* fields, std::int64_t cell, const Anchor& anchor) const {
        const auto field = [&](std::int64_t index) { return fields[index * field_step_ * cells_]; };
        const auto centre = [&](float value, std::int64_t index, std::int64_t count, std::int64_t pixels) {
            const float within = probability(value) * head_.scale_xy - (head_.scale_xy - 1) / 2;
            return (static_cast<float>(index) + within) / static_cast<float>(count) * static_cast<float>(pixels);
        };
        const auto stretch = [&](float value) { return activated_ ? 4 * value * value : std::exp(value); };
        const float x = centre(field(0), cell % columns_, columns_, format_.width);
        const float y = centre(field(1), cell / columns_, rows_, format_.height);
        const float half_width = stretch(field(2)) * anchor.width / 2;
        const float half_height = stretch(field(3)) * anchor.height / 2;
        return {x - half_width, y - half_height, x + half_width, y + half_height};
    }

    const Head& head_;
    const InputFormat& format_;
    std::int64_t field_step_; ///< A Gaussian head has a sigma after each of x, y, w and h.
    std::int64_t fields_;
    bool activated_; ///< The layer before the head has applied the sigmoid.
    std::int64_t rows_ = 0, columns_ = 0, cells_ = 0;
    const float* values_ = nullptr;
};

void decode_list(const net::BoxList& list, std::int64_t classes, Candidates& candidates) {
    for (std::int64_t entry = 0; entry < list.size(); ++entry) {
        const float objectness = list.objectness(entry);
        for (std::int64_t index = 0; objectness > candidates.floor() && index < classes; ++index) {
            const float score = objectness * list.class_score(entry, index);
            if (score > candidates.floor() && score < infinity) {
                if (const Box box = list.box(entry); is_finite(box)) {
                    candidates.add({index, score, box});
                }
            }
        }
    }
}

bool suppresses(const Box& a, const Box& b, float limit, const Model& model) {
    const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
    const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
    if (width <= 0 || height <= 0) {
        return false;
    }
    const auto area = [](const Box& box) { return (box.right - box.left) * (box.bottom - box.top); };
    const float overlap = width * height / (area(a) + area(b) - width * height);
    if (!model.suppression_exponent || overlap <= limit) {
        return overlap > limit;
    }
    // Darknet measures in shares of the input's width and height, which matters when those differ.
    const float aspect = static_cast<float>(model.input.width) / static_cast<float>(model.input.height);
    const auto squared = [&](float x, float y) { return x * x + y * aspect * y * aspect; };
    const float distance = squared(a.left + a.right - b.left - b.right, a.top + a.bottom - b.top - b.bottom) / 4;
    const float diagonal = squared(std::max(a.right, b.right) - std::min(a.left, b.left),
                                   std::max(a.bottom, b.bottom) - std::min(a.top, b.top));
    return overlap - std::pow(distance / diagonal, *model.suppression_exponent) > limit;
}

} // namespace

std::vector<Detection> detect(const Model& model, std::span<const HostTensor> outputs, const DetectionOptions& options,
                              std::int64_t image) {
    require(options.threshold >= 0 && options.threshold <= 1 && options.nms >= 0 && options.nms <= 1,
            "the score threshold and the suppression overlap must be from 0 to 1, not ", options.threshold, " and ",
            options.nms);
    Candidates candidates(options);
    std::int64_t classes = 0;
    for (const Head& head : model.heads) {
        require(head.output < outputs.size(), "a head reads output ", head.output, ", and there are ", outputs.size());
        if (head.kind >= HeadKind::yolov5) {
            decode_list({head, model.input, outputs[head.output], image}, head.classes, candidates);
        } else {
            HeadDecoder(head, model.input, outputs[head.output], image).decode(candidates);
        }
        classes = std::max(classes, head.classes);
    }
    std::vector<Detection> detections;
    std::vector<std::vector<Box>> kept_by_class(classes);
    for (const Detection& candidate : candidates.best_first()) {
        std::vector<Box>& kept = kept_by_class[candidate.class_index];
        if (options.nms == 0 || std::ranges::none_of(kept, [&](const Box& better) {
                return suppresses(better, candidate.box, options.nms, model);
            })) {
            kept.push_back(candidate.box);
            detections.push_back(candidate);
        }
    }
    return detections;
}

Box to_source(const Box& box, const InputFormat& format, std::int64_t source_width, std::int64_t source_height) {
    const Placement place = place_picture(format, source_width, source_height);
    const auto map = [](float value, std::int64_t start, std::int64_t placed, std::int64_t size) {
        const double scaled = (value - double(start)) * double(size) / double(placed);
        return static_cast<float>(std::clamp(scaled, 0.0, double(size)));
    };
    return {map(box.left, place.left, place.width, source_width), map(box.top, place.top, place.height, source_height),
            map(box.right, place.left, place.width, source_width),
            map(box.bottom, place.top, place.height, source_height)};
}

std::vector<ClassScore> top_classes(const HostTensor& output, std::size_t count, std::int64_t image) {
    require(!output.shape().empty() && image >= 0 && image < output.shape()[0], "the output ", output.desc(),
            " has no image ", image);
    const std::int64_t classes = output.elements() / output.shape()[0];
    const std::span<const float> values = output.floats().subspan(image * classes, classes);
    std::vector<ClassScore> scores;
    for (std::int64_t index = 0; index < classes; ++index) {
        if (!std::isnan(values[index])) {
            scores.push_back({index, values[index]});
        }
    }
    std::ranges::stable_sort(scores, std::greater(), &ClassScore::score);
    scores.resize(std::min(count, scores.size()));
    return scores;
}

} // namespace convoy

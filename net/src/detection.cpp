#include <convoy/net/detection.hpp>

#include "box_lists.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/reduce.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr std::int64_t first_capacity = 256;

/// Keeps the best of the detections that it is offered. Of equal scores the earlier wins.
class Candidates {
public:
    explicit Candidates(const DetectionOptions& options) : floor_(options.threshold), limit_(options.max_candidates) {}

    void add(const Detection& detection) {
        if (detection.score > floor_) {
            kept_.push_back(detection);
        }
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

    float floor_; ///< What a score must exceed. It rises once there are too many.
    std::size_t limit_;
    std::vector<Detection> kept_;
};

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

std::vector<Detection> suppressed(const std::vector<Detection>& best_first, float limit, std::optional<float> exponent,
                                  const InputFormat& format) {
    std::vector<Detection> detections;
    std::map<std::int64_t, std::vector<Box>> kept_by_class;
    for (const Detection& candidate : best_first) {
        std::vector<Box>& kept = kept_by_class[candidate.class_index];
        if (limit == 0 || std::ranges::none_of(kept, [&](const Box& better) {
                return suppresses(better, candidate.box, limit, exponent, format);
            })) {
            kept.push_back(candidate.box);
            detections.push_back(candidate);
        }
    }
    return detections;
}

void require_probability(float score) {
    constexpr float rounding = 1e-5F;
    if (score < -rounding || score > 1 + rounding) {
        fail(ErrorKind::bad_file, "the model gave a score of ", score,
             ", outside 0 to 1, so its output is not what its decoder reads. For an ONNX model, name another with "
             "--decoder, or none to get the tensors");
    }
}

/// Darknet defines such a head's classes as any numbers.
bool is_unbounded(const Head& head) { return head.kind == HeadKind::region && !head.softmax; }

/// In the layout of the head's kind.
Tensor tensor_of(const Head& head, const std::vector<Tensor>& outputs) {
    return head.transposed ? outputs[head.output].permuted({0, 2, 1}) : outputs[head.output];
}

DecodeBoxes decoding_of(const Head& head, const InputFormat& format, const Shape& shape, std::int64_t capacity) {
    const bool is_pyramid = head.kind == HeadKind::yolox && shape.size() == 3;
    return DecodeBoxes({.kind = head.kind,
                        .classes = head.classes,
                        .width = format.width,
                        .height = format.height,
                        .anchors = head.anchors,
                        .scale_xy = head.scale_xy,
                        .softmax = head.softmax,
                        .strides = is_pyramid ? net::pyramid_strides(format, shape[1]) : Shape(),
                        .capacity = capacity});
}

} // namespace

Detector::Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options)
    : heads_(model.heads), format_(model.input), suppression_exponent_(model.suppression_exponent), options_(options),
      outputs_(std::move(outputs)) {
    require(options.threshold >= 0 && options.threshold <= 1 && options.nms >= 0 && options.nms <= 1,
            "the score threshold and the suppression overlap must be from 0 to 1, not ", options.threshold, " and ",
            options.nms);
    require(!heads_.empty(), "the model is no detector");
    for (const Head& head : heads_) {
        require(head.output < outputs_.size() && outputs_[head.output].desc().rank() > 0, "a head reads output ",
                head.output, ", which is not among the ", outputs_.size(), " given, or has no axes");
    }
    const Tensor& first = outputs_[heads_[0].output];
    const std::int64_t images = first.shape()[0];
    thresholds_.assign(images, options.threshold);
    thresholds_on_device_ = first.device().upload({{images}, thresholds_});
    counts_ = first.device().empty(TensorDesc::contiguous(DType::int64, {std::ssize(heads_), images}));
    record(first_capacity);
    // Candidates alone would not show a negative score, or two wrong factors with a product in range.
    for (const Head& head : heads_) {
        const Tensor list = tensor_of(head, outputs_);
        const DecodeBoxes decoding = decoding_of(head, format_, list.shape(), first_capacity);
        if (!decoding.reads_list() || head.has_bounded_scores || list.desc().elements() == 0) {
            continue;
        }
        const Tensor scores = list.slice(head.kind == HeadKind::yolov8 ? 1 : 2, net::box_fields,
                                         decoding.first_class() + head.classes - net::box_fields);
        for (const ReduceKind kind : {ReduceKind::minimum, ReduceKind::maximum}) {
            const Tensor extreme = list.device().empty(TensorDesc::contiguous(list.dtype(), {images, 1, 1}));
            extremes_.push_back(prepare(Reduce({kind, {1, 2}}), {scores}, {extreme}));
        }
    }
}

void Detector::check_scores(Stream& stream, std::span<const std::int64_t> images) const {
    for (const Call& call : extremes_) {
        stream.enqueue(call);
        const HostTensor extremes = stream.read(call.arguments.outputs[0]);
        for (const std::int64_t image : images) {
            require_probability(static_cast<float>(extremes.get(image)));
        }
    }
}

void Detector::record(std::int64_t capacity) {
    constexpr std::int64_t fields = DecodeBoxes::row_length;
    Device& device = counts_.device();
    const std::int64_t heads = counts_.shape()[0], images = counts_.shape()[1];
    const DType dtype = outputs_[heads_[0].output].dtype() == DType::float64 ? DType::float64 : DType::float32;
    const Tensor candidates = device.zeros(TensorDesc::contiguous(dtype, {capacity, heads, images, fields}));
    const TensorDesc rows{dtype, {images, capacity, fields}, {fields, heads * images * fields, 1}};
    std::vector<Call> calls;
    for (std::int64_t index = 0; index < heads; ++index) {
        const Tensor output = tensor_of(heads_[index], outputs_);
        calls.push_back(prepare(decoding_of(heads_[index], format_, output.shape(), capacity),
                                {output, thresholds_on_device_},
                                {Tensor(candidates.buffer(), rows, index * images * fields * size_of(dtype)),
                                 counts_.slice(0, index, 1).reshaped({images})}));
    }
    decoding_ = device.record(std::move(calls));
    candidates_ = candidates;
}

std::vector<std::vector<Detection>> Detector::detect(Stream& stream, std::span<const std::int64_t> images) {
    const std::int64_t heads = counts_.shape()[0], all_images = counts_.shape()[1];
    std::vector<float> thresholds(all_images, infinity);
    for (const std::int64_t image : images) {
        require(image >= 0 && image < all_images, "the outputs have no image ", image);
        thresholds[image] = options_.threshold;
    }
    if (thresholds != thresholds_) {
        stream.write_span(thresholds_on_device_, thresholds.data());
        thresholds_ = std::move(thresholds);
    }

    check_scores(stream, images);
    stream.replay(*decoding_);
    const HostTensor counted = stream.read(counts_);
    const std::span counts(static_cast<const std::int64_t*>(counted.data()), counted.elements());
    const std::int64_t most = counts.empty() ? 0 : std::ranges::max(counts);
    if (most > candidates_.shape()[0]) {
        record(most + most / 2);
        stream.replay(*decoding_);
    }
    const HostTensor rows = stream.read(candidates_.slice(0, 0, most)).converted(DType::float32);

    std::vector<std::vector<Detection>> found;
    for (const std::int64_t image : images) {
        Candidates candidates(options_);
        for (std::int64_t list = image; list < heads * all_images; list += all_images) {
            for (std::int64_t index = 0; index < counts[list]; ++index) {
                const float* row = rows.floats().data() + (index * heads * all_images + list) * DecodeBoxes::row_length;
                if (!is_unbounded(heads_[list / all_images])) {
                    require_probability(row[1]);
                }
                candidates.add({static_cast<std::int64_t>(row[0]), row[1], {row[2], row[3], row[4], row[5]}});
            }
        }
        found.push_back(suppressed(candidates.best_first(), options_.nms, suppression_exponent_, format_));
    }
    return found;
}

std::vector<Detection> Detector::detect(Stream& stream, std::int64_t image) {
    return std::move(detect(stream, std::span(&image, 1)).front());
}

std::vector<Detection> detect(Device& device, const Model& model, std::span<const HostTensor> outputs,
                              const DetectionOptions& options, std::int64_t image) {
    const std::unique_ptr<Stream> stream = device.create_stream();
    std::vector<Tensor> uploaded;
    for (const HostTensor& output : outputs) {
        stream->write(uploaded.emplace_back(device.empty(output.desc())), output);
    }
    return Detector(model, std::move(uploaded), options).detect(*stream, image);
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

Box clipped(const Box& box, const InputFormat& format) {
    return to_source(box, {.width = format.width, .height = format.height}, format.width, format.height);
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

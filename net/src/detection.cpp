#include <convoy/net/detection.hpp>

#include "results/candidates.hpp"
#include "results/object_finder.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {

struct Detector::Parts {
    std::unique_ptr<net::CandidateSource> candidates;
    net::ObjectFinder objects;
};

Detector::Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options) {
    net::ObjectFinder objects(model, outputs, options);
    parts_ = std::make_shared<Parts>(
        Parts{net::candidates_in_outputs(model, std::move(outputs), net::settled(model, options).threshold),
              std::move(objects)});
}

std::vector<std::vector<Detection>> Detector::detect(Stream& stream, std::span<const std::int64_t> images) {
    return parts_->objects.find(stream, images, parts_->candidates->find(stream, images));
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

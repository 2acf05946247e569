#include <convoy/net/detection.hpp>

#include "results/finder.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {

struct Detector::Parts {
    /// An image's objects, and the version of its stream that they were found in.
    struct Found {
        std::int64_t version = -1;
        std::vector<Detection> objects;
    };

    net::Finder finder;
    std::optional<net::Readout> runner;
    std::vector<Found> found;
};

Detector::Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options)
    : parts_(std::make_shared<Parts>(Parts{{model, outputs, options}})) {}

Detector::Detector(Runner& runner, const DetectionOptions& options) {
    const net::Readout readout(runner);
    net::Finder finder(runner.network().model(), readout, options);
    const std::int64_t images = finder.images();
    parts_ = std::make_shared<Parts>(Parts{std::move(finder), readout, std::vector<Parts::Found>(images)});
    readout.rest_tail();
}

std::vector<std::vector<Detection>> Detector::detect(Stream& stream, std::span<const std::int64_t> images) {
    auto& [finder, runner, found] = *parts_;
    if (!runner) {
        return finder.find(stream, images);
    }
    const std::int64_t count = std::ssize(found), images_in_stream = count / runner->streams();
    std::vector<std::int64_t> changed;
    for (const std::int64_t image : images) {
        require(image >= 0 && image < count, "the outputs have no image ", image);
        if (found[image].version != runner->version(image / images_in_stream)) {
            changed.push_back(image);
        }
    }
    std::vector<std::vector<Detection>> objects;
    if (!changed.empty()) {
        objects = finder.find(stream, changed);
    }
    for (std::size_t index = 0; index < changed.size(); ++index) {
        found[changed[index]] = {runner->version(changed[index] / images_in_stream), std::move(objects[index])};
    }
    objects.clear();
    for (const std::int64_t image : images) {
        objects.push_back(found[image].objects);
    }
    return objects;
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

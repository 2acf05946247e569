#include <convoy/net/detection.hpp>

#include "results/finder.hpp"

#include <convoy/core/error.hpp>

namespace convoy {

struct Detector::Parts {
    /// An image's objects, and the version of its stream that they were found in.
    struct Found {
        std::int64_t version = 0;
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
    const auto version_of = [&](std::int64_t image) { return parts_->runner->version(image / images_in_stream); };
    bool is_current = true;
    for (const std::int64_t image : images) {
        require(image >= 0 && image < count, "the outputs have no image ", image);
        is_current = is_current && found[image].version == version_of(image);
    }
    // All new frames go as one batch, even if they are asked for one by one.
    std::vector<std::int64_t> changed;
    for (std::int64_t image = 0; !is_current && image < count; ++image) {
        if (found[image].version != version_of(image)) {
            changed.push_back(image);
        }
    }
    std::vector<std::vector<Detection>> objects;
    if (!changed.empty()) {
        const net::FrameClock::Time start = std::chrono::steady_clock::now();
        objects = finder.find(stream, changed);
        runner->clock().end_search(start);
    }
    for (std::size_t index = 0; index < changed.size(); ++index) {
        found[changed[index]] = {version_of(changed[index]), std::move(objects[index])};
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

} // namespace convoy

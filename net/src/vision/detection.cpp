#include <convoy/net/detection.hpp>

#include "vision/results/finder.hpp"

#include <convoy/core/error.hpp>

namespace convoy {

struct Detector::Parts {
    /// An image's objects, and the versions of its stream that they were found in and that was last decoded.
    struct Found {
        std::int64_t version = 0, decoded = 0;
        std::vector<Detection> objects;
    };

    std::int64_t version_of(std::int64_t image) const {
        return runner.value().version(image / (std::ssize(found) / runner.value().streams()));
    }

    net::Finder finder;
    std::optional<net::RunnerAccess> runner;
    std::vector<Found> found;
    std::vector<std::int64_t> decoded; ///< The images whose candidates are yet to be collected.
};

Detector::Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options)
    : parts_(std::make_shared<Parts>(Parts{{model, outputs, options}})) {}

Detector::Detector(Runner& runner, const DetectionOptions& options) {
    const net::RunnerAccess access(runner);
    net::Finder finder(runner.network().model(), access, options);
    const std::int64_t images = finder.images();
    parts_ = std::make_shared<Parts>(Parts{std::move(finder), access, std::vector<Parts::Found>(images)});
    access.skip_tail();
}

void Detector::decode(Stream& stream) {
    auto& [finder, runner, found, decoded] = *parts_;
    // All new frames go as one batch, even if they are asked for one by one.
    std::vector<std::int64_t> changed;
    bool has_news = false;
    for (std::int64_t image = 0; image < std::ssize(found); ++image) {
        if (const std::int64_t version = parts_->version_of(image); found[image].version != version) {
            changed.push_back(image);
            has_news = has_news || found[image].decoded != version;
        }
    }
    if (!runner || !has_news) {
        return;
    }
    const net::FrameClock::Time start = std::chrono::steady_clock::now();
    finder.start(stream, changed);
    runner->clock().add_search(start);
    for (const std::int64_t image : changed) {
        found[image].decoded = parts_->version_of(image);
    }
    decoded = std::move(changed);
}

std::vector<std::vector<Detection>> Detector::detect(Stream& stream, std::span<const std::int64_t> images) {
    auto& [finder, runner, found, decoded] = *parts_;
    if (!runner) {
        return finder.find(stream, images);
    }
    bool is_current = true;
    for (const std::int64_t image : images) {
        require(image >= 0 && image < std::ssize(found), "the outputs have no image ", image);
        is_current = is_current && found[image].version == parts_->version_of(image);
    }
    if (!is_current) {
        decode(stream);
        const net::FrameClock::Time start = std::chrono::steady_clock::now();
        std::vector<std::vector<Detection>> fresh = finder.collect(stream, decoded);
        runner->clock().add_search(start);
        runner->clock().end_wait();
        for (std::size_t index = 0; index < decoded.size(); ++index) {
            Parts::Found& own = found[decoded[index]];
            own.version = own.decoded;
            own.objects = std::move(fresh[index]);
        }
    }
    std::vector<std::vector<Detection>> objects;
    objects.reserve(images.size());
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

#include <convoy/net/detection.hpp>

#include "vision/results/finder.hpp"

#include <convoy/core/error.hpp>

namespace convoy {

struct Detector::Impl {
    /// Where an image's objects are.
    struct Found {
        std::shared_ptr<net::PendingObjects> batch; ///< Null before its first frame.
        std::size_t index = 0;
    };
    struct Image {
        /// The versions of its stream that were last collected and last decoded.
        std::int64_t collected = 0, decoded = 0;
        Found found;
    };

    std::int64_t version_of(std::int64_t image) const {
        return runner.value().version(image / (std::ssize(images) / runner.value().streams()));
    }
    void decode(Stream& stream);
    Suppression collect(Stream& stream, std::span<const std::int64_t> wanted, net::Finder::When when);

    net::Finder finder;
    std::optional<net::RunnerAccess> runner;
    std::vector<Image> images;         ///< Only with a runner.
    std::vector<std::int64_t> decoded; ///< The images whose candidates are yet to be collected.
};

void Detector::Impl::decode(Stream& stream) {
    // All new frames go as one batch, even if they are asked for one by one.
    std::vector<std::int64_t> changed;
    bool has_new_frames = false;
    for (std::int64_t image = 0; image < std::ssize(images); ++image) {
        if (const std::int64_t version = version_of(image); images[image].collected != version) {
            changed.push_back(image);
            has_new_frames = has_new_frames || images[image].decoded != version;
        }
    }
    if (!runner || !has_new_frames) {
        return;
    }
    const net::FrameClock::Time start = std::chrono::steady_clock::now();
    finder.start(stream, changed);
    runner->clock().add_search(start);
    for (const std::int64_t image : changed) {
        images[image].decoded = version_of(image);
    }
    decoded = std::move(changed);
}

Detector::Suppression Detector::Impl::collect(Stream& stream, std::span<const std::int64_t> wanted,
                                              net::Finder::When when) {
    if (!runner) {
        finder.start(stream, wanted);
        return [batch = finder.collect(stream, wanted, when)] { return batch->get(); };
    }
    bool is_current = true;
    for (const std::int64_t image : wanted) {
        require(image >= 0 && image < std::ssize(images), "the outputs have no image ", image);
        is_current = is_current && images[image].collected == version_of(image);
    }
    if (!is_current) {
        decode(stream);
        const net::FrameClock::Time start = std::chrono::steady_clock::now();
        runner->review_before_wait();
        const std::shared_ptr<net::PendingObjects> batch = finder.collect(stream, decoded, when);
        runner->clock().add_search(start);
        runner->clock().end_wait();
        for (std::size_t index = 0; index < decoded.size(); ++index) {
            Image& image = images[decoded[index]];
            image.collected = image.decoded;
            image.found = {batch, index};
        }
    }
    std::vector<Found> all;
    all.reserve(wanted.size());
    for (const std::int64_t image : wanted) {
        all.push_back(images[image].found);
    }
    return [all = std::move(all)] {
        net::Objects objects;
        objects.reserve(all.size());
        for (const auto& [batch, index] : all) {
            objects.push_back(batch ? batch->get()[index] : std::vector<Detection>());
        }
        return objects;
    };
}

Detector::Detector(const Model& model, std::vector<Tensor> outputs, const DetectionOptions& options)
    : impl_(std::make_shared<Impl>(Impl{{model, outputs, options}})) {}

Detector::Detector(Runner& runner, const DetectionOptions& options) {
    const net::RunnerAccess access(runner);
    net::Finder finder(access, options);
    const std::int64_t images = finder.images();
    impl_ = std::make_shared<Impl>(Impl{std::move(finder), access, std::vector<Impl::Image>(images)});
    access.skip_tail();
    access.attach_detector();
}

void Detector::decode(Stream& stream) { impl_->decode(stream); }

Detector::Suppression Detector::collect(Stream& stream, std::span<const std::int64_t> images) {
    return impl_->collect(stream, images, net::Finder::When::later);
}

std::vector<std::vector<Detection>> Detector::detect(Stream& stream, std::span<const std::int64_t> images) {
    return impl_->collect(stream, images, net::Finder::When::now)();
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

#include <convoy/net/detection.hpp>

#include "results/candidates.hpp"
#include "results/object_finder.hpp"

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

} // namespace convoy

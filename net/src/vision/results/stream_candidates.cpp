#include "runtime/execution/lanes.hpp"
#include "vision/results/candidates.hpp"

#include <convoy/core/error.hpp>

namespace convoy::net {
namespace {

class StreamCandidates final : public CandidateSource {
public:
    StreamCandidates(std::vector<std::unique_ptr<CandidateSource>> streams, std::int64_t images)
        : streams_(std::move(streams)), images_(images) {}

    void start(Stream& queue, std::span<const std::int64_t> images) override {
        const std::vector<Request> requests = by_stream(images);
        run_jobs(queue, static_cast<int>(requests.size()),
                 [&](int job) { requests[job].source->start(queue, requests[job].images); });
    }

    std::vector<CandidateRows> collect(Stream& queue, std::span<const std::int64_t> images) override {
        std::vector<CandidateRows> found(images.size());
        for (const Request& request : by_stream(images)) {
            std::vector<CandidateRows> own = request.source->collect(queue, request.images);
            for (std::size_t index = 0; index < own.size(); ++index) {
                found[request.positions[index]] = std::move(own[index]);
            }
        }
        return found;
    }

private:
    /// Some images of one stream, by its own numbers, and their positions among all that are asked for.
    struct Request {
        CandidateSource* source = nullptr;
        std::vector<std::int64_t> images;
        std::vector<std::size_t> positions;
    };

    std::vector<Request> by_stream(std::span<const std::int64_t> images) const {
        std::vector<Request> requests(streams_.size());
        for (std::size_t position = 0; position < images.size(); ++position) {
            const std::int64_t image = images[position];
            require(image >= 0 && image < images_ * std::ssize(streams_), "the outputs have no image ", image);
            Request& request = requests[image / images_];
            request.source = streams_[image / images_].get();
            request.images.push_back(image % images_);
            request.positions.push_back(position);
        }
        std::erase_if(requests, [](const Request& request) { return request.source == nullptr; });
        return requests;
    }

    std::vector<std::unique_ptr<CandidateSource>> streams_;
    std::int64_t images_;
};

} // namespace

std::unique_ptr<CandidateSource> candidates_by_stream(std::vector<std::unique_ptr<CandidateSource>> streams,
                                                      std::int64_t images) {
    return std::make_unique<StreamCandidates>(std::move(streams), images);
}

} // namespace convoy::net

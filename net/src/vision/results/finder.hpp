#pragma once

#include "runtime/runner_access.hpp"
#include "vision/results/object_finder.hpp"

namespace convoy::net {

/// Finds the objects in some tensors on a device, each time anew.
class Finder {
public:
    /// In the graph's outputs.
    Finder(const Model& model, const std::vector<Tensor>& outputs, const DetectionOptions& options);
    /// In the runner's `tensors`, for all of its streams.
    Finder(const Model& model, const RunnerAccess& runner, const DetectionOptions& options);

    std::int64_t images() const { return images_; }
    /// As `CandidateSource`'s.
    void start(Stream& stream, std::span<const std::int64_t> images) { candidates_->start(stream, images); }
    std::vector<std::vector<Detection>> collect(Stream& stream, std::span<const std::int64_t> images) {
        return objects_.find(stream, images, candidates_->collect(stream, images));
    }
    std::vector<std::vector<Detection>> find(Stream& stream, std::span<const std::int64_t> images) {
        start(stream, images);
        return collect(stream, images);
    }

private:
    Finder(const Model& model, const std::vector<Tensor>& tensors, const DetectionOptions& options,
           const GridHead* head, const PlanOptions& plan);

    ObjectFinder objects_;
    std::unique_ptr<CandidateSource> candidates_;
    std::int64_t images_;
};

} // namespace convoy::net

#pragma once

#include "runtime/runner_access.hpp"
#include "vision/results/object_finder.hpp"
#include "vision/results/prototype_copies.hpp"

namespace convoy::net {

/// Finds the objects in some tensors on a device, each time anew.
class Finder {
public:
    /// When the candidates are suppressed and the masks read.
    enum class When { now, later };

    /// In the graph's outputs.
    Finder(const Model& model, const std::vector<Tensor>& outputs, const DetectionOptions& options);
    /// In the runner's `tensors`, for all of its streams.
    Finder(const RunnerAccess& runner, const DetectionOptions& options);
    /// In tensors of a schedule's `box_views`, for any number of streams.
    Finder(const Blueprint& blueprint, const std::vector<Tensor>& tensors, const DetectionOptions& options);

    std::int64_t images() const { return images_; }
    /// As `CandidateSource`'s.
    void start(Stream& stream, std::span<const std::int64_t> images) { candidates_->start(stream, images); }
    /// Waits for the candidates. The result does not depend on the tensors or on the finder any more.
    std::shared_ptr<PendingObjects> collect(Stream& stream, std::span<const std::int64_t> images, When when);
    Objects find(Stream& stream, std::span<const std::int64_t> images) {
        start(stream, images);
        return objects_now(stream, images);
    }

private:
    Objects objects_now(Stream& stream, std::span<const std::int64_t> images);
    Finder(const Model& model, const std::vector<Tensor>& tensors, const DetectionOptions& options,
           const GridHead* head, std::unique_ptr<CandidateSource> candidates);

    std::shared_ptr<const ObjectFinder> objects_;
    std::unique_ptr<CandidateSource> candidates_;
    std::int64_t images_;
    // A segmenter's.
    std::optional<MaskReader> masks_;
    std::optional<PrototypeCopies> prototype_copies_;
};

} // namespace convoy::net

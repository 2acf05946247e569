#pragma once

#include "vision/results/candidates.hpp"
#include "vision/results/mask_reader.hpp"
#include "vision/results/pending_objects.hpp"

#include <convoy/net/detection.hpp>

namespace convoy::net {

/// The options' values, and the model's where they leave one open. Values out of range are an error.
DetectionDefaults settled(const Model& model, const DetectionOptions& options);

/// The host's part of a `Detector`: it makes objects of candidates.
class ObjectFinder {
public:
    using ReadMasks = std::function<void(std::span<const MaskReader::Request>)>;

    /// Of the graph's `outputs` it needs only a segmenter's prototypes, so the others may be unset.
    ObjectFinder(const Model& model, std::span<const Tensor> outputs, const DetectionOptions& options);

    /// Unset unless the model is a segmenter.
    const Tensor& prototypes() const { return prototypes_; }
    /// For each of those images, the objects among its rows, best first. Only a segmenter calls `read_masks`.
    Objects find(std::span<const std::int64_t> images, std::span<const CandidateRows> rows,
                 const ReadMasks& read_masks) const;

private:
    std::vector<const float*> best_first(const CandidateRows& rows) const;
    /// Each of these gives the rows that suppression leaves.
    std::vector<const float*> keep_upright(std::span<const float* const> rows) const;
    std::vector<const float*> keep_rotated(std::span<const float* const> rows) const;
    std::int64_t group_of(const float* row) const;
    Detection object_of(const float* row) const;

    DetectionDefaults settings_;
    Head head_;
    InputFormat format_;
    std::optional<float> suppression_exponent_;
    std::size_t max_candidates_;
    std::vector<bool> is_wanted_; ///< For each class.
    Tensor prototypes_;
};

} // namespace convoy::net

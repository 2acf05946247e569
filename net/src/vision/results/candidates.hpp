#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/model.hpp>

#include <span>
#include <vector>

namespace convoy::net {

/// One image's candidates, a row after the other. A row is the class, the score, the box's left, top, right and bottom
/// in the network's pixels, and then the head's extras as the model's list has them. A rotated box's sides are those
/// before it is turned. Of equal scores, the earlier row wins.
using CandidateRows = std::vector<float>;

/// The fields of a row before its extras.
inline constexpr std::int64_t candidate_fields = 6;

/// The device's part of a `Detector`: it finds the boxes that score above a threshold.
class CandidateSource {
public:
    virtual ~CandidateSource() = default;

    /// Enqueues the search in those images, and does not wait.
    virtual void start(Stream& stream, std::span<const std::int64_t> images) = 0;
    /// The rows of each of the same images, which must not have changed since. It waits for the whole stream.
    virtual std::vector<CandidateRows> collect(Stream& stream, std::span<const std::int64_t> images) = 0;
};

/// Decodes the heads among the graph's outputs.
std::unique_ptr<CandidateSource> candidates_in_outputs(const Model& model, std::vector<Tensor> outputs,
                                                       float threshold);

/// Joins sources that have `images` each, and runs them as jobs.
std::unique_ptr<CandidateSource> candidates_by_stream(std::vector<std::unique_ptr<CandidateSource>> streams,
                                                      std::int64_t images);

} // namespace convoy::net

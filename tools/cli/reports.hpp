#pragma once

#include "cli/input.hpp"

namespace convoy::cli {

/// A box in the source's pixels, or one of a classifier's best classes.
struct Finding {
    std::int64_t class_index = 0;
    std::string label;
    float score = 0;
    std::optional<Box> box;
};

struct FrameResult {
    std::size_t stream = 0;
    std::int64_t frame = 0;
    std::vector<Finding> findings;
};

/// Each ends in a line feed. In JSON, bytes that are not UTF-8 become U+FFFD.
std::string json_line(const FrameResult& result);
std::string text_lines(const FrameResult& result);
/// For a model that finds neither boxes nor classes: each output's shape and range.
std::string text_lines(const FrameResult& result, const std::vector<Port>& ports,
                       const std::vector<HostTensor>& outputs);

/// What one or several runners did.
struct Measurement {
    /// Of the network alone, over all frames.
    double seconds = 0;
    Statistics statistics;

    /// Runs one frame, and adds its time.
    void run(Runner& runner, const Frame& frame);
    /// Adds a runner's statistics, once it has finished.
    void add(const Statistics& more);
    double milliseconds_per_frame() const;
};

/// Writes what --stats holds.
void write_stats(const Options& options, const Network& network, const Measurement& measurement);

/// Such as "768x576, f16, exact, on cuda".
std::string describe(const Network& network);

} // namespace convoy::cli

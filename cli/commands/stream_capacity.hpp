#pragma once

#include <convoy/net/runner.hpp>

namespace convoy::cli {

/// How many sparse streams the host's memory can hold. Linux grants more than it has, and then kills the program
/// without a word, so this is worked out beforehand. A GPU refuses what it lacks, and so has no limit here.
class StreamCapacity {
public:
    StreamCapacity(const Network& network, const RunnerOptions& options);

    /// As many as take half of the memory, and at least one.
    std::size_t comfortable() const;
    void require_for(std::size_t streams) const;

private:
    double memory_bytes_;
    double stream_bytes_ = 1;
};

} // namespace convoy::cli

#pragma once

#include "control/back_off.hpp"

#include <vector>

namespace convoy::net {

/// Backs off all streams of a batch together, while the sparse pass would take longer than the dense one. They share
/// its calls, so no stream can tell that alone. It goes by the latest counts of those that still get frames.
class BatchBackOff {
public:
    BatchBackOff(const CostEstimate& estimate, std::size_t streams);

    /// What one of the stream's frames counted.
    void note_counts(std::size_t stream, const FrameCounts& counts);
    /// Before each run: `hold` if the stream has no frame in it, and otherwise the mode of its latest frame.
    void note_mode(std::size_t stream, FrameMode mode);
    /// The stream has ended, and costs no more than an idle one.
    void forget(std::size_t stream) { streams_[stream] = {}; }
    /// Whether the next run is dense.
    bool next(bool may_back_off);

private:
    struct Stream {
        double changed_share = 0;
        double work = 0; ///< What its last sparse frame cost beyond an idle one.
        bool is_dense = false;
        int runs_left = 0; ///< Until it is forgotten, unless it gets a frame.
    };

    CostEstimate estimate_;
    BackOff back_off_;
    std::vector<Stream> streams_;
    bool has_news_ = false;
};

} // namespace convoy::net

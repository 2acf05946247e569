#pragma once

#include "runtime/execution/pass.hpp"

#include <algorithm>

namespace convoy::net {

/// The plain dense calls, for one stream or, if the pass has no lanes, for all.
class DensePass {
public:
    explicit DensePass(Pass pass)
        : pass_(std::move(pass)), scratch_(std::max<std::int64_t>(pass_.options().lanes, 1)) {}

    const Pass& pass() const { return pass_; }
    /// Recorded on first use. Those that are recorded may be asked for by several threads at once.
    const Sequence& sequence(std::int64_t stream, Steps which);
    /// See `Pass`. It drops what was recorded.
    void read_samples(const SampleInput* samples);

private:
    Pass pass_;
    std::vector<Tensor> scratch_; ///< For each lane.
    std::map<std::pair<std::int64_t, Steps>, Sequence> sequences_;
};

} // namespace convoy::net

#pragma once

#include "runtime/execution/pass.hpp"

namespace convoy::net {

/// The plain dense calls, for one stream or, if the pass has memory for each, for all.
class DensePass {
public:
    explicit DensePass(Pass pass) : pass_(std::move(pass)) {}

    const Pass& pass() const { return pass_; }
    /// Recorded on first use.
    const Sequence& sequence(std::int64_t stream, Steps which);
    /// See `Pass`. It drops what was recorded.
    void read_samples(const SampleInput* samples);

private:
    Pass pass_;
    Tensor scratch_;
    std::map<std::pair<std::int64_t, Steps>, Sequence> sequences_;
};

} // namespace convoy::net

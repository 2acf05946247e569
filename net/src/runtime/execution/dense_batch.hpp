#pragma once

#include "runtime/execution/dense_pass.hpp"
#include "runtime/inputs/sample_input.hpp"

#include <deque>

namespace convoy::net {

/// A dense pass with memory of its own, for the frames of some of a runner's streams. Their inputs are gathered into
/// its first slots, and the smallest of a few batches that holds them runs.
class DenseBatch {
public:
    struct Options {
        std::vector<std::int64_t> sizes; ///< Largest first.
        bool reads_samples = false;
        Steps steps = Steps::all;
        /// Extra slots in the tensors that boxes are decoded from. The pass leaves them alone.
        std::int64_t spare_slots = 0;
    };

    DenseBatch(const Blueprint& blueprint, const Options& options);
    DenseBatch(const DenseBatch&) = delete;
    DenseBatch& operator=(const DenseBatch&) = delete;

    /// That of the largest batch.
    const Pass& pass() const { return passes_.front().pass(); }
    std::int64_t capacity() const { return pass().options().streams; }
    /// Runs those streams of `inputs`, which are a pass's `input_tensors`. There are at most `capacity`.
    void run(const Launcher& launcher, std::span<const StreamTensor> inputs, std::span<const std::int64_t> streams);
    /// Runs any number of another dense pass's streams, and leaves the results where that pass would.
    void run_for(const Launcher& launcher, const Pass& other, std::span<const std::int64_t> streams);

private:
    Steps steps_;
    std::deque<SampleInput> samples_; ///< For each size, if it reads samples. The passes point to them.
    std::deque<DensePass> passes_;
    std::vector<View> results_; ///< The taps, and the outputs that its steps write.
    StreamCopies gathering_, scattering_;
};

} // namespace convoy::net

#pragma once

#include "runtime/inputs/input_changes.hpp"
#include "runtime/inputs/still_frame_test.hpp"

namespace convoy::net {

/// The sparse calls of all streams, with their rules. Thresholds are updated on the device, so the host never waits.
class SparsePass {
public:
    struct Options {
        /// The host looks at each frame's input test, and skips the layers where they would change nothing.
        bool skips_still_frames = false;
    };

    SparsePass(Pass pass, const ChangeRule& rule, Options options);
    SparsePass(const SparsePass&) = delete;
    SparsePass& operator=(const SparsePass&) = delete;

    const Pass& pass() const { return pass_; }
    const Rows& rows() const { return rows_; }
    const InputChanges& inputs() const { return inputs_; }
    /// That of the batch, or of the first stream.
    const Sequence& sequence() const { return sequences_.front(); }
    /// Pixels recomputed so far: the rows, and then the inputs' rows again for probes.
    const Tensor& counters() const { return counters_; }

    const ChangeRule& rule(std::int64_t stream) const { return rules_[stream]; }
    void set_rule(std::int64_t stream, const ChangeRule& rule);
    /// What an earlier frame of the stream counted.
    void note(std::int64_t stream, const FrameCounts& count);

    /// See `Pass`. It holds for the layers from the next `choose_steps` on.
    void read_samples(const SampleInput* samples);
    /// Records the calls of those steps, which run from now on.
    void choose_steps(Steps which);
    /// Runs every layer, given a mode for each stream. Those that are not `hold` or `sparse` refresh.
    /// `frames`, if there are any, stand in for the input tensors of the only stream.
    void run(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Tensor> frames = {});
    /// Whether the last `run` left the stream's layers as they were.
    bool was_skipped(std::int64_t stream) const { return skipped_[stream]; }
    /// Only primes and probes, for a frame that the dense calls compute.
    void prime_and_probe(const Launcher& launcher, std::span<const FrameMode> modes);

private:
    /// A step whose threshold is a share of its output's RMS.
    struct Thresholded {
        std::size_t step = 0;
        double depth = 0;          ///< As `Sweep` takes it.
        std::vector<float> shares; ///< For each stream.
    };

    void plan_thresholds();
    bool records_thresholds() const { return !still_test_ && !pass_.has_lanes(); }
    Sequence record(Steps which, std::int64_t stream, Tensor& scratch) const;
    void prepare_frame(std::int64_t stream, FrameMode mode);
    void choose_streams_to_skip(const Launcher& launcher, std::span<const FrameMode> modes);
    void run_layers(const Launcher& launcher);

    Pass pass_;
    std::int64_t streams_;
    Rows rows_;
    std::vector<ChangeRule> rules_;
    std::vector<Sweep> sweeps_;
    std::vector<Thresholded> thresholded_;
    Table control_; ///< Each stream's command, and then the shares of the rows that are not inputs.
    Tensor counters_;
    InputChanges inputs_;
    Tensor thresholds_; ///< Of the rows that are not inputs.
    /// They start the sequence, unless the host looks at the thresholds first or there is one for each stream.
    std::vector<Call> threshold_calls_;
    std::optional<StillFrameTest> still_test_;
    std::vector<bool> skipped_;
    std::vector<Sequence> sequences_; ///< One for the batch, or with lanes one for each stream.
};

} // namespace convoy::net

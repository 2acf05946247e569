#pragma once

#include "runtime/inputs/input_changes.hpp"
#include "runtime/inputs/still_frame_test.hpp"

namespace convoy::net {

/// The sparse calls of all streams, with their rules. Thresholds are updated on the device, so the host never waits.
class SparsePass {
public:
    struct Options {
        /// The host looks at each frame's input test, and skips the layers where they would change nothing. It needs
        /// one stream, or lanes.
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
    /// Throws unless `set_rule` can take it. Scaling a rule that passes gives another that does.
    void check_rule(const ChangeRule& rule) const;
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
    bool was_skipped(std::int64_t stream) const { return outcomes_[stream] == Outcome::skipped; }
    /// Only primes and probes, for a frame that the dense calls compute.
    void prime_and_probe(const Launcher& launcher, std::span<const FrameMode> modes);

private:
    /// A step whose threshold is a share of its output's RMS.
    struct Thresholded {
        std::size_t step = 0;
        double depth = 0;          ///< As `Sweep` takes it.
        std::vector<float> shares; ///< For each stream.
    };

    enum class Outcome : std::uint8_t { ran, skipped };

    /// Each sequence is for the batch, or with lanes for one stream.
    std::int64_t sequence_count() const { return pass_.has_lanes() ? streams_ : 1; }
    std::int64_t stream_of(std::int64_t sequence) const { return pass_.has_lanes() ? sequence : all_streams; }
    bool runs_streams_apart() const { return pass_.has_lanes() || !still_tests_.empty(); }
    void plan_thresholds();
    Sequence record(Steps which, std::int64_t stream, Tensor& scratch) const;
    void prepare_frame(std::int64_t stream, FrameMode mode);
    void run_batch(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Tensor> frames);
    /// All of one stream's frame. It touches nothing of another lane.
    Outcome run_stream(const Launcher& launcher, std::int64_t stream, FrameMode mode, std::span<const Tensor> frames);

    Pass pass_;
    std::int64_t streams_;
    Rows rows_;
    std::vector<ChangeRule> rules_;
    std::vector<Sweep> sweeps_;
    std::vector<bool> has_plain_shares_; ///< For each stream: `control_` holds its rule's shares, with no layer swept.
    std::vector<Thresholded> thresholded_;
    Table control_; ///< Each stream's command, and then the shares of the rows that are not inputs.
    Tensor counters_;
    InputChanges inputs_;
    Tensor thresholds_;                              ///< Of the rows that are not inputs.
    std::vector<std::vector<Call>> threshold_calls_; ///< For each sequence.
    std::vector<StillFrameTest> still_tests_;        ///< One for each stream, or none.
    std::vector<Outcome> outcomes_;
    std::vector<Sequence> sequences_;
};

} // namespace convoy::net

#pragma once

#include "runner/back_off.hpp"
#include "runner/pass.hpp"

#include <convoy/net/runner.hpp>

namespace convoy::net {

/// Numbers the images of the sparse steps, for tables of thresholds and counters. The steps that find the inputs'
/// changes come first. Within a step, the streams follow each other.
class Rows {
public:
    Rows(const Schedule& schedule, std::int64_t streams);

    std::int64_t size() const { return size_; }
    std::int64_t of_inputs() const { return of_inputs_; }
    /// None for a dense step.
    std::int64_t count(std::size_t step, std::int64_t stream) const {
        return images_[step] * (stream == all_streams ? streams_ : 1);
    }
    std::int64_t first(std::size_t step, std::int64_t stream) const {
        return firsts_[step] + (stream == all_streams ? 0 : stream * images_[step]);
    }

private:
    std::int64_t streams_;
    std::int64_t size_ = 0;
    std::int64_t of_inputs_ = 0;
    std::vector<std::int64_t> firsts_, images_;
};

/// The sparse calls of all streams, with their rules. Thresholds are kept up on the device, so the host never waits.
class SparsePass {
public:
    /// With `takes_turns`, the steps that visit every pixel have a call for each stream, which a held stream skips.
    SparsePass(Pass pass, const ChangeRule& rule, bool takes_turns);

    const Pass& pass() const { return pass_; }
    const Rows& rows() const { return rows_; }
    const Sequence& sequence() const { return sequence_.value(); }
    /// Pixels recomputed so far: the rows, and then the inputs' rows again for probes.
    const Tensor& counters() const { return counters_; }
    /// The kernel that finds the inputs' changes in that step.
    const std::string& detection_kernel(std::size_t step) const;

    const ChangeRule& rule(std::int64_t stream) const { return rules_[stream]; }
    void set_rule(std::int64_t stream, const ChangeRule& rule);

    /// Runs every layer, given a move for each stream. Those that are not `hold` or `sparse` refresh.
    /// `frames`, if there are any, stand in for the input tensors of the only stream.
    void run(const Launcher& launcher, std::span<const Move> moves, std::span<const Tensor> frames = {});
    /// Whether only the search for changes reads the inputs, as `frames` needs.
    bool compares_every_input() const { return detections_.size() == pass_.schedule().inputs.size(); }
    /// Only primes and probes, for a frame that the dense calls compute.
    void watch_inputs(const Launcher& launcher, std::span<const Move> moves);

private:
    /// A table that goes to the device when it has changed.
    struct Table {
        Table(Device& device, std::int64_t size);
        void set(std::int64_t first, std::int64_t count, float value);
        void send(Stream& queue);

        Tensor tensor;
        std::vector<float> values;
        bool changed = false;
    };
    /// The calls that find one input's changes.
    struct Detection {
        std::size_t step = 0;
        Call all;
        std::vector<Call> each, probes;
        Call elsewhere; ///< `each[0]`, for a frame that is not in the input tensor.
    };

    Sequence record();
    Call detection_call(std::size_t step, std::int64_t stream, std::int64_t radius, bool probes) const;
    void set_radius(std::int64_t stream, std::int64_t radius);
    void send_tables(Stream& queue, std::span<const Move> moves);
    void probe(const Launcher& launcher, std::int64_t stream) const;
    void detect(const Launcher& launcher, std::span<const Move> moves) const;
    void detect_in(const Launcher& launcher, std::span<const Tensor> frames);

    Pass pass_;
    std::int64_t streams_;
    bool takes_turns_;
    Rows rows_;
    std::vector<ChangeRule> rules_;
    Table control_; ///< The inputs' thresholds, the same for probes, and each stream's command.
    Table shares_;  ///< For the other rows.
    Tensor counters_;
    std::vector<Detection> detections_;
    std::int64_t shared_radius_ = -1;        ///< That of `Detection::all`.
    std::vector<std::int64_t> call_streams_; ///< Which stream each call of the sequence is for.
    std::optional<Sequence> sequence_;
};

} // namespace convoy::net

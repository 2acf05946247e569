#pragma once

#include "control/audit_controller.hpp"
#include "control/scene.hpp"
#include "runtime/audits/auditor.hpp"

#include <convoy/core/readback.hpp>

namespace convoy::net {

/// Holds a sparse runner's streams to an accuracy. What happens to a stream follows from its own frames alone.
class Watch {
public:
    Watch(Runner& runner, const Keep& keep);

    /// Takes its grid of pixels from this form of all streams' first input: floats, or 8-bit samples.
    void sample(const Tensor& images);
    void before_run();
    /// Once the run is enqueued. It waits for the run to begin, not to end.
    void after_run();
    void reset(std::size_t stream);
    /// Waits for the audits' dense runs.
    void synchronize() { auditor_.synchronize(); }

    bool misses_keep(std::size_t stream) const { return watched_[stream].controller.clearly_misses(); }
    /// Whether the stream's whole picture has changed in each of its last frames, so that they are all computed in
    /// full.
    bool is_unsteady(std::size_t stream) const { return watched_[stream].unsteady_frames > 1; }

    /// Waits for an audit under way.
    Audits audits(std::size_t stream);
    void clear_audits(std::size_t stream);
    std::optional<double> dense_seconds() { return auditor_.dense_seconds(); }

private:
    struct Watched {
        RunnerStream stream;
        /// The rule at a scale of 1, and the one that the stream was last given.
        ChangeRule base, applied;
        AuditController controller;
        Scene scene;
        double scale = 1, light_scale = 1; ///< Those of `applied`.
        std::int64_t age = 0;
        std::int64_t sparse_frames = 0;   ///< In a row.
        std::int64_t unsteady_frames = 0; ///< In a row.
        std::int64_t turn = 0;
        /// The age at which the audit under way takes effect.
        std::optional<std::int64_t> due;
        bool is_counted = true;
        Audits audits;
    };

    AuditController controller_for(const ChangeRule& rule) const;
    Scene new_scene() const;
    void follow(Watched& watched, std::size_t stream, std::span<const float> samples);
    Agreement finish_audit(std::size_t stream);
    void apply_scale(Watched& watched) const;

    Stream& queue_;
    Keep keep_;
    Measure measure_;
    InputFormat format_;
    ChangeRule cautious_;
    Auditor auditor_;
    std::vector<Watched> watched_;

    /// A grid of each stream's input pixels. Its arrival also shows that earlier runs' copies are made.
    Tensor samples_;
    Call sampling_;
    std::unique_ptr<Readback> readback_;
    std::vector<float> picture_samples_;
};

} // namespace convoy::net

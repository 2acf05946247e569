#pragma once

#include "control/back_off.hpp"

#include <convoy/net/accuracy.hpp>

#include <array>
#include <vector>

namespace convoy::net {

/// What the host knows of one of a runner's streams.
struct StreamState {
    /// Since the statistics were cleared.
    struct Totals {
        std::int64_t frames = 0;
        std::int64_t dense_frames = 0;
        std::int64_t dense_pass_frames = 0; ///< Those of the dense frames that the dense pass ran.
        /// Those of the dense frames that had each `BackOffReason`.
        std::array<std::int64_t, 3> backed_off_frames{};
        Agreement audited;
        /// The same loss, with each audit weighed by the frames that it stands for.
        Tally loss_over_frames;
        double audit_cost = 0; ///< In dense frames.
    };

    std::vector<bool> has_input; ///< For each of the network's inputs.
    bool has_new_input = false;
    bool holds_samples = false; ///< Its first input is in the `SampleInput`, and not in the input tensor.

    std::int64_t age = 0; ///< Frames since the start or the last reset.
    FrameMode last_mode = FrameMode::hold;
    std::int64_t version = 0; ///< Rises whenever its layers run.
    /// Its cached activations are invalid: a dense run has not updated them, or has reused their memory.
    bool cache_is_stale = false;
    bool wants_refresh = false; ///< The user or the executor has asked for one.

    bool has_uncounted_audit = false; ///< One has started, and is not yet in the totals.
    Totals totals;
};

} // namespace convoy::net

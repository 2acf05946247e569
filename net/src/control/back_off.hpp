#pragma once

#include <cstdint>
#include <limits>

namespace convoy::net {

/// What a stream does in one run.
enum class FrameMode : std::uint8_t {
    hold, ///< It has no new frame.
    sparse,
    refresh, ///< Computes everything and publishes it, for the sparse frames that follow.
    dense,   ///< Computes everything, and caches nothing.
    prime,   ///< As `dense`, and publishes the inputs.
    probe,   ///< As `dense`, and counts the input pixels that changed since `prime`.
};

inline bool caches_layers(FrameMode mode) { return mode == FrameMode::sparse || mode == FrameMode::refresh; }
inline bool is_uncached(FrameMode mode) { return mode != FrameMode::hold && !caches_layers(mode); }

/// What a sparse frame or a probe counted.
struct FrameCounts {
    FrameMode mode = FrameMode::hold;
    double changed_share = 1;
    double work_share = 1;
    double cost = 1; ///< Relative to a dense frame.
};

/// What a stream's frames are expected to cost, relative to a dense one.
struct CostEstimate {
    double idle = 0;  ///< A sparse frame that recomputes nothing.
    double probe = 0; ///< Finding the changes in the inputs.
    /// A frame of a stream that has backed off. In a batch it is over 1, as the other streams stay sparse.
    double backed_off = 1;
    /// A dense frame of a batch's stream in calls of its own.
    double alone = std::numeric_limits<double>::infinity();
    /// The streams share their calls, and so also back off together.
    bool in_batch = false;
};

/// Switches one stream between sparse and dense frames. It goes by counts alone, so that its choices repeat.
class BackOff {
public:
    explicit BackOff(const CostEstimate& estimate);

    void note(const FrameCounts& count);
    /// `with_batch` backs it off for this frame, whatever it has counted.
    FrameMode next(bool may_back_off, bool refreshes, bool with_batch = false);

    bool is_backed_off() const { return backed_off_ || frames_with_batch_ > 0; }
    /// One more sparse frame that loses time will back it off.
    bool is_about_to_back_off() const;
    /// Whether sparse frames could be quicker at all.
    bool can_pay() const { return can_pay_; }
    FrameMode last() const { return last_; }

private:
    void back_off(double changed_share);
    void resume();

    bool can_pay_;
    double break_even_;
    std::int64_t probe_period_;

    bool backed_off_ = false;
    bool refreshed_ = false;
    FrameMode last_ = FrameMode::hold;
    std::int64_t frames_ = 0;            ///< Since it last backed off or resumed.
    std::int64_t frames_with_batch_ = 0; ///< In a row.

    double loss_ = 0; ///< In dense frames, since sparse frames last broke even.
    std::int64_t losing_frames_ = 0;

    std::int64_t retry_after_ = 0; ///< Frames until it resumes, whatever the probes find.
    double resume_threshold_ = 0;  ///< It resumes when a probe finds a smaller share changed.
    double probed_share_ = 1;
};

} // namespace convoy::net

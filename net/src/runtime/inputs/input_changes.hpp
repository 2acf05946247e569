#pragma once

#include "control/back_off.hpp"
#include "control/sweep.hpp"
#include "runtime/execution/tables.hpp"

namespace convoy::net {

/// The calls that compare each stream's inputs with the published ones, and publish what changed.
class InputChanges {
public:
    /// `counters` has the rows, and then the inputs' rows again for probes.
    InputChanges(const Pass& pass, const Rows& rows, Tensor counters);

    /// Whether nothing else reads the inputs.
    bool compares_every_input() const { return inputs_.size() == pass_.schedule().inputs.size(); }
    const std::string& kernel_name(std::size_t step) const;

    void set_radius(std::int64_t stream, std::int64_t radius);
    /// Once the pass reads another form of the first input. Each stream then needs `set_radius` again.
    void forget_calls();
    /// Sets what counts as a change in the stream's next frame. It holds once `send` is called.
    void prepare_frame(std::int64_t stream, FrameMode mode, const ChangeRule& rule, const Sweep& sweep);
    void send(Stream& queue) { control_.send(queue); }

    /// For all streams of a batch, in one call if it can be. The device may run the calls `beside` at the same time.
    /// They must be the same on every frame.
    void publish(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Call> beside);
    void publish(const Launcher& launcher, std::int64_t stream);
    /// For the only stream, from frames that are not in its input tensors.
    void publish(const Launcher& launcher, std::span<const Tensor> frames);
    /// Clears the masks of a stream that has no new frame.
    void hold(const Launcher& launcher, std::int64_t stream) const;
    /// Compares whatever the mode, and counts in the probes' rows.
    void probe(const Launcher& launcher, std::int64_t stream);
    /// For the streams that are in those two modes. The others must have been prepared as held.
    void prime_and_probe(const Launcher& launcher, std::span<const FrameMode> modes);

private:
    /// `MarkChanges`, and then `DetectChanges`.
    struct Calls {
        Call mark, publish;
    };
    struct Image {
        std::size_t step = 0;
        Tensor marks; ///< Of all streams.
        std::vector<Calls> each, probes;
        Calls elsewhere; ///< `each[0]`, for a frame that is not in the input tensor.
    };
    struct StreamState {
        std::int64_t radius = -1;
        bool wants_marks = false;
        bool has_marks = false; ///< Those of an earlier frame, which the next call clears.
    };

    Calls calls_for(const Image& image, std::int64_t stream, std::int64_t radius, bool probes);
    void share_scratch(Call& call, std::int64_t stream);
    void enqueue(const Launcher& launcher, const Image& image, const Calls& calls, bool marks) const;
    bool can_take_all(std::span<const FrameMode> modes) const;
    void enqueue_for_all(const Launcher& launcher, bool probes, std::span<const Call> beside = {});
    /// Whether `MarkChanges` has to run for the stream now.
    bool takes_marks(std::int64_t stream);

    const Pass& pass_;
    const Rows& rows_;
    Tensor counters_;
    Table control_; ///< The rows' thresholds, the same for probes, and then the settings of `MarkChanges`.
    std::vector<Tensor> scratch_; ///< For each lane.
    std::vector<Image> inputs_;
    std::vector<StreamState> streams_;
    std::int64_t shared_radius_ = -1; ///< The last that all streams had, if one call can take them all.
    /// By the radius, whether it probes, whether it marks, and the number of calls beside it. One launch lets the host
    /// reach the layers sooner.
    std::map<std::tuple<std::int64_t, bool, bool, std::size_t>, Sequence> for_all_;
};

} // namespace convoy::net

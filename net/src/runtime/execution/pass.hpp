#pragma once

#include "graph/network_impl.hpp"

namespace convoy::net {

/// Where the streams' copies of a buffer lie. With a pitch of zero they share one, and must run one after another.
struct StreamBuffers {
    std::shared_ptr<Buffer> memory;
    std::int64_t offset = 0;
    std::int64_t pitch = 0;
};

class SampleInput;

/// A runner's inputs, outputs and taps, which its passes share.
struct Ports {
    std::vector<StreamBuffers> inputs;
    std::vector<StreamBuffers> outputs;
    std::vector<StreamBuffers> taps;
    const SampleInput* samples = nullptr; ///< Set while they stand for the first input.
};

std::shared_ptr<Buffer> zeroed_memory(Device& device, std::int64_t bytes);
/// New memory for so many copies of each view's buffer.
std::vector<StreamBuffers> allocate_for_streams(Device& device, const Schedule& schedule,
                                                const std::vector<View>& views, std::int64_t copies);

/// In place of a stream's index.
inline constexpr std::int64_t all_streams = -1;

/// Which of a schedule's steps run.
enum class Steps { all, without_tail, only_tail };

inline bool includes(Steps steps, const Step& step) {
    return steps == Steps::all || step.in_tail == (steps == Steps::only_tail);
}

/// A schedule with its memory, for several streams.
class Pass {
public:
    struct Options {
        bool sparse = false;
        std::int64_t streams = 1;
        /// Of the buffers between the ports: one for each stream, or one that they share.
        std::int64_t copies = 1;
        bool keep_layers = false;
    };

    /// The buffers between the ports go in `workspace` if that is large enough, and otherwise in new memory. The
    /// published inputs never do, so that they outlast another pass's use of it.
    Pass(const Blueprint& blueprint, const Ports& ports, const Options& options,
         std::shared_ptr<Buffer> workspace = nullptr);

    const Blueprint& blueprint() const { return blueprint_; }
    const Schedule& schedule() const { return blueprint_.schedule(options_.sparse); }
    const Options& options() const { return options_; }
    const std::shared_ptr<Buffer>& workspace() const { return workspace_; }

    const SampleInput* samples() const { return samples_; }
    /// For the calls that are made from now on. Null goes back to floats.
    void read_samples(const SampleInput* samples) { samples_ = samples; }

    Tensor bind(const View& view, std::int64_t stream) const;
    std::vector<Tensor> bind(const std::vector<View>& views, std::int64_t stream) const;
    /// It lacks scratch, thresholds and counters. Its plan is null if the step cannot take all streams at once.
    Call call(std::size_t step, std::int64_t stream, std::int64_t radius = 0) const;
    /// A call for all streams if it can be and `sequentially` is not set, or else one for each, with the stream
    /// that each is for.
    std::vector<std::pair<Call, std::int64_t>> calls_for_all(std::size_t step, bool sequentially = false) const;

private:
    const Blueprint& blueprint_;
    Options options_;
    std::shared_ptr<Buffer> workspace_;
    std::vector<StreamBuffers> buffers_;
    const SampleInput* samples_;
};

/// Calls that replay as one, and the layer that each belongs to.
struct Sequence {
    /// Gives the calls `scratch`, which it first replaces if that is too small.
    Sequence(Device& device, std::vector<Call> calls, std::vector<std::size_t> layers, Tensor& scratch);

    std::shared_ptr<const Recording> recording;
    std::vector<std::size_t> layers;
};

/// Starts a frame's work. With `seconds`, it waits for each call and adds its time to its layer's.
struct Launcher {
    Stream& queue;
    std::vector<double>* seconds = nullptr;

    void enqueue(const Call& call, std::size_t layer) const;
    void replay(const Sequence& sequence) const;
};

} // namespace convoy::net

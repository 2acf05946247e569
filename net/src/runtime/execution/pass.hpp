#pragma once

#include "graph/network_impl.hpp"
#include "runtime/execution/stream_copies.hpp"

namespace convoy::net {

/// Where the streams' copies of a buffer lie. Where there are fewer copies than streams, each lane has one.
struct StreamBuffers {
    std::shared_ptr<Buffer> memory;
    std::int64_t offset = 0;
    std::int64_t pitch = 0;
    std::int64_t copies = 1;
};

class SampleInput;

/// A runner's inputs, outputs and taps, which its passes share.
struct Ports {
    std::vector<StreamBuffers> inputs;
    std::vector<StreamBuffers> outputs;
    std::vector<StreamBuffers> taps;
    const SampleInput* samples = nullptr; ///< Set while they stand for the first input.
};

/// The tensors that boxes are decoded from get `spare` more copies.
Ports allocate_ports(const Blueprint& blueprint, std::int64_t streams, std::int64_t spare = 0);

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
        /// Zero for streams that are one batch. Otherwise each stream has calls of its own, and those of one lane run
        /// one after another and share the memory that no frame keeps.
        std::int64_t lanes = 0;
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
    bool has_lanes() const { return options_.lanes > 0; }
    /// Zero for all of a batch.
    std::int64_t lane_of(std::int64_t stream) const { return has_lanes() ? stream % options_.lanes : 0; }

    const SampleInput* samples() const { return samples_; }
    /// For the calls that are made from now on. Null goes back to floats.
    void read_samples(const SampleInput* samples) { samples_ = samples; }

    Tensor bind(const View& view, std::int64_t stream) const;
    std::vector<Tensor> bind(const std::vector<View>& views, std::int64_t stream) const;
    /// For views of the ports.
    std::vector<StreamTensor> tensors(const std::vector<View>& views) const;
    /// The first is the samples while it reads those.
    std::vector<StreamTensor> input_tensors() const;
    /// It lacks scratch, thresholds and counters. Its plan is null if the step cannot take all streams at once.
    Call call(std::size_t step, std::int64_t stream, std::int64_t radius = 0) const;
    /// The step's calls, with the stream that each is for. All streams have one call if they can, or else one each.
    std::vector<std::pair<Call, std::int64_t>> calls(std::size_t step, std::int64_t stream) const;

private:
    /// Puts the buffers that have no memory yet in the workspace.
    void place_buffers();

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
    void enqueue(std::span<const Call> calls, std::size_t layer) const;
    void replay(const Sequence& sequence) const;
};

} // namespace convoy::net

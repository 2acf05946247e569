#pragma once

#include <convoy/net/agreement.hpp>
#include <convoy/net/change_rule.hpp>
#include <convoy/net/network.hpp>
#include <convoy/net/preprocess.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace convoy {

namespace net {
class RunnerAccess;
} // namespace net

struct RunnerOptions {
    /// Each stream's rule at the start. Unset, every frame is computed in full.
    std::optional<ChangeRule> rule;
    /// Gives each layer of a dense run memory of its own, for `read_layer`.
    bool keep_layers = false;
    /// From 1 to 4,096. Each has the inputs and outputs of the network's graph.
    std::size_t streams = 1;
    /// Has each stream checked against a dense run now and then, and its rule scaled to hold this. `rule` is then
    /// the rule to start from, and `ChangeRule::cautious` if it is unset.
    std::optional<Keep> keep;
    /// The caller's stream for the runner's queue, as `Device::borrow_stream` takes it. It must outlive the runner.
    std::optional<void*> native_stream;
};

/// The order of a frame's axes on the host.
enum class Layout { nchw, nhwc };

enum class Path { dense, sparse };
const char* name_of(Path path);

struct LayerStatistics {
    Layer layer;
    std::string kernel;
    double work_share = 1;   ///< Of its pixels, how many were recomputed.
    double seconds = 0;      ///< The mean over the calls of `run_timed`, for all streams together.
    Path path = Path::dense; ///< That of most frames.
};

enum class Verdict {
    unproven, ///< Too little changed in the frames that were checked. That does not loosen the rule.
    held,
    missed,
};
const char* name_of(Verdict verdict);

/// What the checks against dense runs found.
struct Audits {
    Keep keep;
    /// Of the frames that were checked. Boxes and classes that stayed as they were count only if they were lost.
    Agreement agreement;
    /// What they took, in whole dense frames. `work_share` leaves this out.
    double dense_frames = 0;

    Verdict verdict() const;
};

struct Statistics {
    std::int64_t frames = 0;
    double work_share =
        1; ///< The layers' shares, weighted by their flops. Those that a `Detector` replaces do not count.
    std::vector<LayerStatistics> layers;
    std::int64_t dense_frames = 0; ///< Those computed in full: first frames, refreshes and frames backed off.
    std::optional<Audits> audits;  ///< Set when the runner has an accuracy to keep.
    std::int64_t backed_off_frames = 0;
    std::optional<BackOffReason> back_off_reason; ///< That of most of those.

    // Times are of the whole runner, and are unset where they were not measured. On a GPU, a run is measured only if it
    // directly follows one wait and is directly followed by another: `Runner::synchronize`, or a `Detector`'s.
    /// A frame's mean time, with change detection and audits. The runner's first run is left out.
    std::optional<double> seconds;
    /// That of a frame computed in full: of those that ran dense, or else of audits, or else of refreshes. The first of
    /// each kind is left out.
    std::optional<double> dense_seconds;
    /// The frames' time over what dense frames would have taken. The runner's first run counts as dense frames.
    std::optional<double> time_share;
};

class RunnerStream;

/// Streams of frames through a network, with their own memory and one queue on the device. Use it and its streams from
/// one thread at a time.
///
/// With an accuracy to keep, the policy reviews each frame from a few of its pixels. A call that needs the outcome,
/// such as writing the next input or asking for the rule, first waits until the device has begun the last frame.
class Runner {
public:
    explicit Runner(const Network& network, const RunnerOptions& options = {});
    Runner(const Network& network, const ChangeRule& rule) : Runner(network, RunnerOptions{.rule = rule}) {}
    Runner(Runner&&) noexcept;
    Runner& operator=(Runner&&) noexcept;
    ~Runner();

    const Network& network() const;
    const RunnerOptions& options() const;
    std::size_t stream_count() const;
    RunnerStream stream(std::size_t index);
    /// Where the runner's work goes. Work of your own on it is in order with the frames.
    Stream& queue();

    /// Starts one frame of each stream that has new input. The others are held: they keep their age, state and outputs.
    /// A runner's only stream is never held. It waits only when the device is more than a frame behind.
    void run();
    /// `write` for each input of a runner's only stream, and then `run`. A sparse frame is spared the copy, unless the
    /// runner has an accuracy to keep. The next run needs new inputs.
    void run(std::span<const Tensor> inputs);
    /// The same, waiting for each layer so as to time it.
    void run_timed();
    void synchronize();

    // For all streams together; see `RunnerStream`.
    void reset();
    Statistics statistics();
    void clear_statistics();

    // For stream 0; see `RunnerStream`.
    void upload(const HostTensor& frame, Layout layout = Layout::nchw, std::size_t input = 0);
    std::vector<HostTensor> outputs();
    HostTensor read_layer(std::size_t layer);
    HostTensor changed_pixels(std::size_t input = 0);
    /// Uploads a frame, runs it, and gives the outputs.
    std::vector<HostTensor> infer(const HostTensor& frame, Layout layout = Layout::nchw);

    /// The inputs and outputs of all streams on the device, one stream after another along axis 0.
    Tensor input_tensor(std::size_t input = 0) const;
    std::vector<Tensor> output_tensors() const;

private:
    friend class RunnerStream;
    friend class net::RunnerAccess;
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

/// Refers to one of a runner's streams, for as long as the runner lives, moved or not. A stream starts with its first
/// frame, and `reset` ends it.
class RunnerStream {
public:
    /// Sets the first input from a picture of any size, as the model's `InputFormat` says. The picture is free on
    /// return. This is the quickest way in: while all of a runner's streams get pictures, they stay 8-bit samples up to
    /// the first layer. The first floats end that for good, and each stream's next frame is dense.
    void write_picture(const RgbView& picture);
    void write_picture(const YuvView& picture);
    /// Sets an input for the runs that follow: float32, [N, C, H, W] or [N, H, W, C]. The second is the quicker.
    void upload(const HostTensor& frame, Layout layout = Layout::nchw, std::size_t input = 0);
    /// The same from the device's memory, in any floating type and layout. It is read in the order of the queue.
    /// Where `Network::takes_samples`, the first input may also be the uint8 that a `Preprocessor` makes.
    void write(const Tensor& frame, std::size_t input = 0);
    /// Waits, and gives the graph's outputs as contiguous float32, in new memory.
    std::vector<HostTensor> outputs();

    /// An input on the device, to be written on the runner's queue. Images are channels-last. Once it has been asked
    /// for, `run` reviews each frame before it returns, since the input may then change at any time.
    Tensor input_tensor(std::size_t input = 0) const;
    /// The same tensor, to be read on the runner's queue. If the input is a picture, this enqueues its conversion.
    Tensor input_values(std::size_t input = 0);
    /// In place of `upload`, once the writing of `input_tensor` is enqueued.
    void mark_written(std::size_t input = 0);
    /// Contiguous float32, unless the network's options differ. They are part of the stream's state, so only read them.
    std::vector<Tensor> output_tensors() const;

    /// Forgets earlier frames, so that what follows is as on a new runner. The rule stays, and statistics go on.
    void reset();
    /// Has the next frame computed and published in full.
    void refresh();
    /// Of a sparse runner. A new rule holds from the next frame on.
    const ChangeRule& rule() const;
    void set_rule(const ChangeRule& rule);

    /// Frames since the start or the last reset.
    std::int64_t age() const;
    /// Whether the last frame was computed in full, so that its outputs are the dense ones.
    bool ran_dense() const;
    /// Whether the stream runs dense for now because too much changes, in it or on a GPU in all streams together, or
    /// because sparse runs cannot pay on its device.
    bool is_backed_off() const;
    std::optional<BackOffReason> back_off_reason() const;
    /// Whether the latest audits clearly missed the accuracy to keep. The rule tightens until they hold it.
    bool misses_keep() const;
    /// Of the latest frame that was compared with earlier ones and lies `Activity::lag` or more before the last. It
    /// does not wait.
    std::optional<Activity> activity() const;

    /// Since the runner was made, or since `clear_statistics`. Waits.
    Statistics statistics();
    void clear_statistics();

    /// The output of `network().layers()[layer]` as float32. A dense runner needs `keep_layers`.
    HostTensor read_layer(std::size_t layer);
    /// [N, H, W] of uint8: 1 where the last run's input pixel counted as changed. All ones after a dense frame.
    HostTensor changed_pixels(std::size_t input = 0);

private:
    friend class Runner;
    RunnerStream(Runner::Impl& runner, std::int64_t index) : runner_(&runner), index_(index) {}

    Runner::Impl* runner_;
    std::int64_t index_;
};

} // namespace convoy

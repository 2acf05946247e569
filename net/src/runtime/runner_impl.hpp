#pragma once

#include "control/watch.hpp"
#include "runtime/counters.hpp"
#include "runtime/dense_pass.hpp"
#include "runtime/frame_clock.hpp"
#include "runtime/sample_input.hpp"

namespace convoy {

struct Runner::Impl {
    /// What the host knows of a stream.
    struct Slot {
        std::vector<bool> uploaded;
        net::BackOff back_off;
        bool has_new_input = false;
        bool wants_refresh = false;
        /// The dense calls have passed its published layers by, or used their memory.
        bool is_stale = false;
        std::int64_t age = 0;
        std::int64_t version = 0; ///< Rises whenever its layers run.
        std::optional<Activity> activity;
        /// By input, the last copy that `write` planned.
        std::map<std::size_t, Call> writes;
        bool holds_samples = false; ///< Its first input is among the samples, and not in the input tensor.
        std::optional<Preprocessor> preprocessor;
        Call sample_copy, normalising;

        std::int64_t frames = 0;
        std::int64_t dense_frames = 0;
        std::int64_t plain_frames = 0; ///< Those of the dense frames that the dense calls ran.
        /// Those of the dense frames that had each `BackOffReason`.
        std::array<std::int64_t, 3> backed_off_frames{};
    };

    Impl(const Network& network, const RunnerOptions& options);
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    ~Impl();

    /// The pass that holds the layers' outputs.
    const net::Pass& pass() const { return sparse ? sparse->pass() : dense.value().pass(); }
    std::vector<Tensor> output_tensors(std::int64_t stream);
    Tensor input_tensor(std::size_t input, std::int64_t stream) const;

    /// Plans and records what a frame of all streams would run dense.
    void prepare_dense();
    /// Leaves the tail out of the frames to come, unless it was ever woken.
    void skip_tail();
    /// Brings the tail's layers up to date if they rested, and has them run from now on.
    void enable_tail();
    void check_frame(const Tensor& frame, std::size_t input) const;
    void copy_in(const Tensor& frame, std::size_t input, std::int64_t stream);
    void note_input(std::size_t input, std::int64_t stream, bool is_samples);
    net::SampleInput& sample_input();
    template <class View> void write_picture(const View& picture, std::int64_t stream);
    void write_samples(const Tensor& frame, std::int64_t stream);
    Tensor input_values(std::size_t input, std::int64_t stream);
    /// The first layer's output, while samples stand for it.
    HostTensor read_samples(std::int64_t stream);
    /// `frames`, if there are any, are the inputs of the only stream.
    void run(bool timed, std::span<const Tensor> frames = {});
    /// Computes the published layers again if the stream's are stale.
    void restore_layers(std::int64_t stream);
    std::optional<BackOffReason> back_off_reason(std::int64_t stream) const;
    void reset(std::int64_t stream);
    Statistics statistics(std::int64_t first, std::int64_t end);
    void clear_statistics(std::int64_t stream);

    Network network;
    const net::Blueprint& blueprint;
    RunnerOptions options;
    std::int64_t streams;
    std::unique_ptr<Stream> queue;
    net::Ports ports;
    net::CostModel device_costs;
    /// What backing off goes by. In exact mode it is the same on every device and for any number of streams.
    net::CostModel costs;
    /// There are several streams, and on this device a batch of them runs dense no sooner than one after another. So
    /// the dense calls have one stream's memory of their own, and no call runs for a stream that does not need it.
    bool runs_streams_sequentially;
    std::vector<Slot> slots;

    bool takes_samples = network.takes_samples();
    bool has_had_floats = false;
    bool is_changing_form = false;           ///< It stays set if that fails halfway.
    std::optional<net::SampleInput> samples; ///< From the first picture on.

    net::Steps steps = net::Steps::all; ///< Those that a frame runs.
    bool tail_is_read = false;
    std::optional<net::SparsePass> sparse;
    std::optional<net::Counters> counters;
    std::optional<net::DensePass> dense;

    std::vector<float> interleaved;
    /// For each input that is not float32: where an upload lands, and the call that converts it.
    std::vector<Call> conversions;
    std::int64_t timed_runs = 0;
    std::vector<double> seconds;
    net::FrameClock clock{network.device().name() == "cpu"};
    std::optional<net::Watch> watch;

private:
    void choose_steps(net::Steps which);
    /// Has the passes read samples or floats, by what the streams were given.
    void choose_input_form();
    bool choose_moves();
    void run_dense(const net::Launcher& launcher);
    void run_sparse(const net::Launcher& launcher, bool takes_all, std::span<const Tensor> frames = {});
    std::vector<std::string> kernel_names(bool plain);

    // For each stream, in the present run.
    std::vector<net::FrameMode> modes_, pass_modes_;
    std::vector<std::int64_t> ages_;
};

} // namespace convoy

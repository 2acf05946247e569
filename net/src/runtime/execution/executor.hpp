#pragma once

#include "runtime/accounting/counters.hpp"
#include "runtime/audits/auditor.hpp"
#include "runtime/audits/pixel_grid.hpp"
#include "runtime/execution/dense_batch.hpp"
#include "runtime/inputs/input_writer.hpp"

namespace convoy::net {

/// Owns all that a runner has on the device. It is told each stream's mode, enqueues the frame and returns. It keeps
/// the streams' states true about their caches, and decides nothing that changes a result.
class Executor {
public:
    /// The blueprint and the states must outlive it.
    Executor(const Blueprint& blueprint, const RunnerOptions& options, std::span<StreamState> states);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor();

    Stream& queue() const { return *queue_; }
    InputWriter& inputs() { return inputs_.value(); }
    /// The pass that holds the layers' outputs.
    const Pass& pass() const { return sparse_ ? sparse_->pass() : dense_.value().pass(); }
    /// What backing off goes by. In exact mode it is the same on every device and for any number of streams.
    CostEstimate cost_estimate() const { return costs_.estimate(); }

    // A sparse runner's.
    void check_rule(const ChangeRule& rule) const { sparse_.value().check_rule(rule); }
    void set_rule(std::int64_t stream, const ChangeRule& rule) { sparse_.value().set_rule(stream, rule); }
    Counters& counters() { return counters_.value(); }
    /// What the stream's frame `Activity::lag` before the next one counted. It also goes to the stream's sweep.
    std::optional<FrameCounts> take_counts(std::int64_t stream);

    /// Starts to read back what the last run counted. Left until its results are out, that does not hold them up.
    void start_readback();

    /// Has the passes read samples or floats, by what the streams were given. A change asks for refreshes.
    void adopt_input_form();
    /// Enqueues a frame of each stream, in its mode. `frames`, if there are any, are the inputs of the only stream.
    /// With `layer_seconds` it waits for each call, and adds its time there.
    void submit(std::span<const FrameMode> modes, std::span<const Tensor> frames, bool is_reviewed,
                std::vector<double>* layer_seconds);

    // An audited runner's.
    Auditor& auditor() { return auditor_.value(); }
    /// It is read at the start of each frame that `is_reviewed`.
    PixelGrid& pixel_grid() { return pixel_grid_.value(); }
    /// Enqueues copies of those streams' inputs and results.
    void start_audits(std::span<const Auditor::Request> requests);

    /// Leaves the tail out of the frames to come, unless its outputs were ever read.
    void skip_tail();
    bool skips_tail() const { return steps_ == Steps::without_tail; }
    /// It enables the tail.
    std::vector<Tensor> output_tensors(std::int64_t stream);
    /// See `Schedule::box_views`.
    std::vector<Tensor> box_tensors(std::int64_t stream) const;
    /// Waits. A layer that the last frame skipped or did not cache is computed first.
    HostTensor read_layer(std::size_t layer, std::int64_t stream);
    /// For each layer, in the dense pass or the sparse one.
    std::vector<std::string> kernel_names(bool of_dense_pass);

private:
    /// The further streams that a sparse pass refreshes, and would otherwise hold.
    struct Refreshes {
        bool uncached = false; ///< Those whose modes cache nothing.
        bool stale = false;    ///< Held ones whose caches are stale.
    };

    bool has_lanes() const { return lanes_ > 0; }
    void prepare_dense();
    /// The dense sequences that a frame of all streams runs.
    void record_dense(DensePass& dense, Steps steps) const;
    void choose_steps(Steps steps);
    /// Brings the tail's layers up to date if they were skipped, and has them run from now on.
    void enable_tail();
    /// Computes the stream's cached activations again if they are stale.
    void restore_cache(std::int64_t stream);
    /// Whether the sparse pass has steps that run for a held stream too. They must give the same outputs again.
    bool reads_held_caches() const;
    bool prefers_own_batch(std::span<const FrameMode> modes) const;
    /// Runs the streams whose modes cache nothing: in the dense pass, or `apart` from the others' caches.
    void run_uncached(const Launcher& launcher, std::span<const FrameMode> modes, bool apart);
    void run_own_batch(const Launcher& launcher, std::span<const FrameMode> modes);
    void run_sparse(const Launcher& launcher, std::span<const FrameMode> modes, Refreshes refreshes,
                    std::span<const Tensor> frames = {});

    const Blueprint& blueprint_;
    std::span<StreamState> states_;
    std::int64_t streams_;
    bool keeps_layers_;
    std::unique_ptr<Stream> queue_;
    Ports ports_;
    CostModel device_costs_, costs_;
    /// Zero, unless there are several streams and on this device a batch of them saves nothing. With lanes, the dense
    /// pass has memory of its own, and no call runs for a stream that does not need it.
    std::int64_t lanes_;

    Steps steps_ = Steps::all; ///< Those that a frame runs.
    bool reads_held_caches_ = false;
    bool tail_was_read_ = false;
    bool is_changing_form_ = false; ///< It stays set if `adopt_input_form` fails halfway.
    std::optional<SparsePass> sparse_;
    std::optional<Counters> counters_;
    std::optional<DensePass> dense_;
    std::optional<DenseBatch> own_batch_; ///< For backed-off streams beside sparse ones, from its first use on.
    std::optional<InputWriter> inputs_;
    std::optional<Auditor> auditor_;
    std::optional<PixelGrid> pixel_grid_;
    std::vector<FrameMode> pass_modes_; ///< Those of the sparse pass, in the present run.
};

} // namespace convoy::net

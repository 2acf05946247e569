#pragma once

#include "cli/commands/stream_capacity.hpp"
#include "cli/input/feeds.hpp"
#include "cli/job_queue.hpp"
#include "cli/output/console.hpp"
#include "cli/output/reports.hpp"

#include <convoy/core/readback.hpp>

#include <map>
#include <set>

namespace convoy::cli {

/// Hears of each stream's frames and then of its end, on one thread that is not the network's.
class Sink {
public:
    virtual ~Sink() = default;
    /// The outputs' memory is used again for the next frame.
    virtual void take(const Outcome& outcome) = 0;
    /// `failure` is null at a proper end.
    virtual void end(std::size_t stream, const std::exception_ptr& failure) = 0;
};

/// The files that run at once, and those that are decoded before their turn.
std::size_t most_open_files(const Options& options);
/// How many streams a runner needs for these inputs: one for each live input, and some that the files take in turn.
std::size_t streams_for(std::span<const Input> inputs, const Options& options, const StreamCapacity& capacity);

/// Takes inputs through one runner. Decoding and preprocessing, the network, the suppression of boxes and the sink
/// each have their own threads, so a frame runs while the one before it is suppressed and written.
class Pipeline {
public:
    /// Beyond boxes and classes.
    struct Needs {
        bool inputs = false;
        bool outputs = false;
        bool changed = false;
        bool layer_times = false;
    };

    Pipeline(Runner& runner, std::span<Input> inputs, const Options& options, Needs needs);

    /// Ends when all inputs have. An input's own failure ends only that input. After any other, the sink still gets the
    /// frames that were run.
    void run(Sink& sink, ProgressBar& progress);
    /// Of the frames so far. Its statistics are the caller's to fill.
    const Measurement& measurement() const { return measurement_; }

private:
    using Frames = std::vector<std::pair<std::size_t, StagedFrame>>;
    using Readbacks = std::vector<std::unique_ptr<Readback>>;

    /// A frame that has run, on its way to the writer's thread.
    struct FinishedFrame {
        std::size_t input = 0;
        StagedFrame staged;
        const Readbacks* outputs = nullptr;
        HostTensor changed;
    };

    void run_batches(Sink& sink, ProgressBar& progress);
    void admit();
    /// Waits for the run. The result is empty unless the model is a detector.
    Detector::Suppression run_network(Frames& frames);
    std::vector<FinishedFrame> finish(Frames& frames);
    /// Does the job on the suppressor's thread, or at once if there is none. Either way jobs keep their order.
    void after_suppression(std::function<void()> job);
    void check_threads();
    const Readbacks& start_readbacks(std::size_t stream);
    /// On the writer's thread.
    Outcome unpack(const FinishedFrame& frame, std::span<const Detection> detections) const;
    std::vector<Finding> best_classes() const;
    std::string label(std::int64_t class_index) const;

    Runner& runner_;
    const Options& options_;
    Needs needs_;
    std::vector<std::string> names_;
    std::vector<std::int64_t> classes_;          ///< Those to report; empty for all.
    std::deque<std::size_t> waiting_;            ///< Inputs, the live ones first.
    std::map<std::size_t, std::size_t> running_; ///< The runner's stream for each input that is running.
    std::vector<std::size_t> free_streams_;
    std::optional<Detector> detector_;
    Feeds feeds_;
    /// For each of the runner's streams: one for each run that the other threads may hold, and the next.
    std::vector<std::vector<Readbacks>> readbacks_;
    std::vector<HostTensor> outputs_; ///< Of one frame.
    std::set<std::size_t> warned_;    ///< The inputs whose audits have missed.
    std::int64_t runs_ = 0;
    std::int64_t frames_ = 0;
    Measurement measurement_;
    JobQueue writer_;
    std::optional<JobQueue> suppressor_; ///< A detector's. It adds jobs to the writer, so it is destroyed first.
};

} // namespace convoy::cli

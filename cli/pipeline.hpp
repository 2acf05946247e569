#pragma once

#include "cli/console.hpp"
#include "cli/feeds.hpp"
#include "cli/job_queue.hpp"
#include "cli/reports.hpp"
#include "cli/stream_capacity.hpp"

#include <convoy/core/readback.hpp>

#include <array>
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

/// Takes inputs through one runner. Their decoding and preprocessing, the network, and the sink all work at once.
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
    struct Parcel {
        std::size_t input = 0;
        StagedFrame staged;
        std::vector<Detection> detections;
        const Readbacks* outputs = nullptr;
        HostTensor changed;
    };

    void take_turns(Sink& sink, ProgressBar& progress);
    void admit();
    void run_network(Frames& frames);
    std::vector<Parcel> collect(Frames& frames);
    const Readbacks& start_readbacks(std::size_t slot);
    /// On the writer's thread.
    Outcome unpack(const Parcel& parcel) const;
    std::vector<Finding> best_classes() const;
    std::string label(std::int64_t class_index) const;

    Runner& runner_;
    const Options& options_;
    Needs needs_;
    std::vector<std::string> names_;
    std::vector<std::int64_t> classes_;          ///< Those to report; empty for all.
    std::deque<std::size_t> waiting_;            ///< Inputs, the live ones first.
    std::map<std::size_t, std::size_t> running_; ///< The runner's stream for each input that is running.
    std::vector<std::size_t> free_slots_;
    std::optional<Detector> detector_;
    Feeds feeds_;
    /// For each of the runner's streams: one for each turn that the writer may hold, and the next.
    std::vector<std::array<Readbacks, JobQueue::most_jobs + 1>> readbacks_;
    std::vector<HostTensor> outputs_; ///< Of one frame.
    std::set<std::size_t> warned_;    ///< The inputs whose audits have missed.
    std::int64_t turns_ = 0;
    std::int64_t frames_ = 0;
    Measurement measurement_;
    JobQueue writer_;
};

} // namespace convoy::cli

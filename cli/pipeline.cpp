#include "cli/pipeline.hpp"

#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <numeric>

namespace convoy::cli {
namespace {

/// Files that are decoded before their turn, which pays when each is one picture.
constexpr std::size_t files_ahead = 4;
/// Of so many runs, one is timed layer by layer. A prime keeps out of step with audits.
constexpr std::int64_t layer_timing_period = 17;
constexpr std::size_t usual_most_files = 64;

bool is_live(const Input& input) { return input.info().live; }

} // namespace

std::size_t most_open_files(const Options& options) { return options.streams.value_or(usual_most_files) + files_ahead; }

std::size_t streams_for(std::span<const Input> inputs, const Options& options, const StreamCapacity& capacity) {
    const std::size_t live = std::ranges::count_if(inputs, is_live);
    const std::size_t clips =
        std::ranges::count_if(inputs, [](const Input& input) { return !is_live(input) && !input.has_one_frame(); });
    const std::size_t spare = std::max(capacity.comfortable(), live + 1) - live;
    const std::size_t most_files = options.streams.value_or(std::min(usual_most_files, spare));
    const std::size_t streams = live + (live == inputs.size() ? 0 : std::clamp<std::size_t>(clips, 1, most_files));
    capacity.require_for(streams);
    return streams;
}

Pipeline::Pipeline(Runner& runner, std::span<Input> inputs, const Options& options, Needs needs)
    : runner_(runner), options_(options), needs_(needs), free_streams_(runner.stream_count()),
      feeds_(runner.network(), inputs, {.keeps_inputs = needs.inputs, .latest = options.latest}),
      readbacks_(runner.stream_count()) {
    const Model& model = runner.network().model();
    names_ = options.names.empty() ? model.class_names : read_class_names(options.names, model.classes());
    classes_ = find_classes(options.classes, names_, model.classes());
    waiting_.resize(inputs.size());
    std::iota(waiting_.begin(), waiting_.end(), 0);
    std::stable_partition(waiting_.begin(), waiting_.end(), [&](std::size_t input) { return is_live(inputs[input]); });
    if (!model.heads.empty()) {
        DetectionOptions detection = options.detection;
        detection.classes = classes_;
        detector_.emplace(runner, detection);
        suppressor_.emplace();
    }
    if (needs.outputs || model.is_classifier()) {
        for (const Tensor& output : runner.stream(0).output_tensors()) {
            outputs_.emplace_back(DType::float32, output.shape());
        }
    }
    std::iota(free_streams_.rbegin(), free_streams_.rend(), 0);
}

void Pipeline::run(Sink& sink, ProgressBar& progress) {
    const Stopwatch clock;
    std::exception_ptr failure;
    try {
        run_batches(sink, progress);
    } catch (...) {
        failure = std::current_exception();
    }
    if (suppressor_) {
        suppressor_->drain();
    }
    writer_.drain();
    measurement_.pipeline_frames_per_second = static_cast<double>(frames_) / clock.seconds();
    if (failure) {
        std::rethrow_exception(failure);
    }
    check_threads();
}

void Pipeline::check_threads() {
    writer_.check();
    if (suppressor_) {
        suppressor_->check();
    }
}

void Pipeline::run_batches(Sink& sink, ProgressBar& progress) {
    for (admit(); !running_.empty(); admit()) {
        video::stop_if_asked();
        check_threads();
        std::vector<std::size_t> running;
        for (const auto& [input, stream] : running_) {
            running.push_back(input);
        }
        Feeds::Batch batch = feeds_.next_batch(running);
        for (const Feeds::Batch::Ending& ending : batch.endings) {
            if (ending.failure && !is_input_failure(ending.failure)) {
                std::rethrow_exception(ending.failure);
            }
            const std::size_t stream = running_.extract(ending.input).mapped();
            runner_.stream(stream).reset();
            free_streams_.push_back(stream);
            after_suppression(
                [this, &sink, ending] { writer_.add([&sink, ending] { sink.end(ending.input, ending.failure); }); });
        }
        if (!batch.frames.empty()) {
            Detector::Suppression suppress = run_network(batch.frames);
            after_suppression(
                [this, &sink, &progress, suppress = std::move(suppress), finished = finish(batch.frames)]() mutable {
                    auto detections = suppress ? suppress() : std::vector<std::vector<Detection>>(finished.size());
                    writer_.add([this, &sink, &progress, frames = std::move(finished), found = std::move(detections)] {
                        for (std::size_t index = 0; index < frames.size(); ++index) {
                            sink.take(unpack(frames[index], found[index]));
                            progress.advance();
                        }
                    });
                });
        }
    }
}

void Pipeline::after_suppression(std::function<void()> job) { suppressor_ ? suppressor_->add(std::move(job)) : job(); }

void Pipeline::admit() {
    for (; !waiting_.empty() && !free_streams_.empty(); waiting_.pop_front(), free_streams_.pop_back()) {
        running_[waiting_.front()] = free_streams_.back();
        feeds_.start(waiting_.front());
    }
    for (std::size_t place = 0; place < std::min(files_ahead, waiting_.size()); ++place) {
        feeds_.start(waiting_[place]);
    }
}

Detector::Suppression Pipeline::run_network(Frames& frames) {
    std::vector<std::int64_t> streams;
    for (const auto& [input, staged] : frames) {
        streams.push_back(static_cast<std::int64_t>(running_.at(input)));
        for (std::size_t index = 0; index < staged.tensors.size(); ++index) {
            runner_.stream(streams.back()).write(staged.tensors[index], index);
        }
    }
    const bool times_layers = needs_.layer_times && runs_ % layer_timing_period == 1;
    const Stopwatch clock;
    times_layers ? runner_.run_timed() : runner_.run();
    if (detector_) {
        detector_->decode(runner_.queue());
    }
    const double until_submitted = clock.seconds();
    // The run's one wait. The staged tensors are free after it.
    Detector::Suppression suppress;
    if (detector_) {
        suppress = detector_->collect(runner_.queue(), streams);
    } else {
        runner_.synchronize();
    }
    if (times_layers) {
        measurement_.has_layer_times = true;
    } else {
        // The CPU has finished a run once it is submitted, and a GPU once the wait is over.
        const bool is_synchronous = runner_.network().device().is_synchronous();
        measurement_.add_run(is_synchronous ? until_submitted : clock.seconds(), std::ssize(frames));
    }
    for (const auto& [input, staged] : frames) {
        if (runner_.stream(running_.at(input)).misses_keep() && warned_.insert(input).second) {
            tell(text("warning: stream ", input, ", frame ", staged.frame.number,
                      ": an audit missed the accuracy to keep (", to_string(runner_.options().keep.value()),
                      "); the rule tightens until audits hold it"));
        }
    }
    ++runs_;
    frames_ += std::ssize(frames);
    for (auto& [input, staged] : frames) {
        feeds_.recycle(std::move(staged.tensors));
    }
    return suppress;
}

std::string Pipeline::label(std::int64_t class_index) const {
    return class_index < std::ssize(names_) ? names_[class_index] : std::to_string(class_index);
}

std::vector<Finding> Pipeline::best_classes() const {
    const Model& model = runner_.network().model();
    std::vector<Finding> findings;
    for (const auto& [class_index, score] :
         top_classes(class_probabilities(model, outputs_.front()), model.classes())) {
        if (findings.size() < options_.top && (classes_.empty() || std::ranges::count(classes_, class_index) > 0)) {
            findings.push_back({class_index, label(class_index), score});
        }
    }
    return findings;
}

const Pipeline::Readbacks& Pipeline::start_readbacks(std::size_t stream) {
    const std::size_t runs_in_flight = (suppressor_ ? 2 : 1) * JobQueue::most_jobs + 1;
    readbacks_[stream].resize(runs_in_flight);
    Readbacks& readbacks = readbacks_[stream][runs_ % runs_in_flight];
    if (readbacks.size() < outputs_.size()) {
        for (const Tensor& output : runner_.stream(stream).output_tensors()) {
            readbacks.push_back(Readback::create(runner_.queue(), output));
        }
    }
    std::ranges::for_each(readbacks, &Readback::start);
    return readbacks;
}

std::vector<Pipeline::FinishedFrame> Pipeline::finish(Frames& frames) {
    std::vector<FinishedFrame> finished;
    for (auto& [input, staged] : frames) {
        const std::size_t stream = running_.at(input);
        finished.push_back({input, std::move(staged), &start_readbacks(stream),
                            needs_.changed ? runner_.stream(stream).changed_pixels() : HostTensor()});
    }
    return finished;
}

Outcome Pipeline::unpack(const FinishedFrame& frame, std::span<const Detection> detections) const {
    const Model& model = runner_.network().model();
    const StagedFrame& staged = frame.staged;
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
        const std::span<float> values = outputs_[index].floats();
        std::copy_n(static_cast<const float*>((*frame.outputs)[index]->wait()), values.size(), values.begin());
    }
    Outcome outcome{{frame.input, staged.frame.number}, model.input, staged.frame, outputs_, frame.changed};
    outcome.result.width = staged.width == 0 ? model.input.width : staged.width;
    outcome.result.height = staged.width == 0 ? model.input.height : staged.height;
    if (staged.width == 0) {
        outcome.format.fit = Fit::stretch; // It is its own source, padding and all.
    }
    for (Detection& found :
         in_source(std::vector(detections.begin(), detections.end()), model.input, staged.width, staged.height)) {
        outcome.result.findings.push_back({found.class_index, label(found.class_index), found.score, std::move(found)});
    }
    if (model.is_classifier()) {
        outcome.result.findings = best_classes();
    }
    return outcome;
}

} // namespace convoy::cli

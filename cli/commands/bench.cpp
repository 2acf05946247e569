#include "cli/commands/bench_clip.hpp"
#include "cli/model.hpp"
#include "cli/output/output_guard.hpp"
#include "cli/pipeline.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <numeric>

namespace convoy::cli {
namespace {

constexpr std::int64_t usual_frames = 30;
constexpr std::size_t slowest_layers = 10;

/// What one stream's frame is judged by: a detector's boxes, or else the outputs.
struct Answer {
    std::vector<Detection> boxes;
    std::vector<HostTensor> outputs;
};

RunnerOptions with_streams(RunnerOptions options, std::size_t streams) {
    options.streams = streams;
    return options;
}

/// The clips, and what each stream plays of them.
struct Playlist {
    std::vector<BenchClip> clips;
    std::vector<Part> parts;
};

/// Plays a playlist on one runner.
class Player {
public:
    Player(const Network& network, RunnerOptions options, const Playlist& playlist)
        : runner(network, with_streams(std::move(options), playlist.parts.size())), playlist_(playlist),
          loader_(network.model()), images_(playlist.parts.size()) {
        std::iota(images_.begin(), images_.end(), 0);
        if (!network.model().heads.empty()) {
            detector_.emplace(runner);
        }
    }

    /// A few frames, fewer of a slow network, so that nothing is timed cold. `forgets` makes the next a first frame.
    void warm_up(bool forgets) {
        constexpr std::int64_t most_frames = 3;
        const Stopwatch clock;
        for (step_ = 0; step_ < most_frames && (clock.seconds() < 1 || !forgets);) {
            load();
            runner.run();
            find_boxes();
            runner.synchronize();
        }
        if (forgets) {
            runner.reset();
            step_ = 0;
        }
        runner.clear_statistics();
    }

    /// Waits after loading, after the network and after suppression, so as to time each alone.
    void play() {
        const Stopwatch loading;
        load();
        runner.synchronize();
        measurement.loading_seconds = measurement.loading_seconds.value_or(0) + loading.seconds();
        const Stopwatch running;
        runner.run();
        if (detector_) {
            detector_->decode(runner.queue());
        }
        runner.synchronize();
        measurement.add_run(times_.emplace_back(running.seconds()), std::ssize(images_));
        if (detector_) {
            const Stopwatch suppressing;
            find_boxes();
            measurement.suppression_seconds = measurement.suppression_seconds.value_or(0) + suppressing.seconds();
        }
    }

    /// Of the last run, for each stream.
    std::vector<Answer> answers(Measure measure) {
        std::vector<Answer> all;
        if (measure != Measure::boxes) {
            for (const std::int64_t stream : images_) {
                all.push_back({.outputs = runner.stream(stream).outputs()});
            }
            return all;
        }
        for (std::vector<Detection>& boxes : boxes_) {
            all.push_back({std::move(boxes)});
        }
        return all;
    }

    /// Plays on for a short while, waiting for each layer, and adds only those times to the statistics.
    void time_layers() {
        runner.clear_statistics();
        const Stopwatch clock;
        for (std::int64_t count = 0; count < usual_frames && clock.seconds() < 1; ++count) {
            load();
            runner.run_timed();
        }
        const Statistics timed = runner.statistics();
        for (std::size_t index = 0; index < timed.layers.size(); ++index) {
            measurement.statistics.layers[index].seconds = timed.layers[index].seconds;
        }
        measurement.has_layer_times = true;
    }

    double median_seconds() const {
        std::vector<double> sorted = times_;
        std::ranges::sort(sorted);
        return sorted[sorted.size() / 2];
    }

    Runner runner;
    Measurement measurement;

private:
    void find_boxes() {
        if (detector_) {
            boxes_ = detector_->detect(runner.queue(), images_);
        }
    }

    void load() {
        video::stop_if_asked();
        for (const std::int64_t stream : images_) {
            const auto [clip, start] = playlist_.parts[stream];
            loader_.load(playlist_.clips[clip].at(start + step_), runner, stream);
        }
        ++step_;
    }

    const Playlist& playlist_;
    FrameLoader loader_;
    std::vector<std::int64_t> images_;
    std::optional<Detector> detector_;
    std::vector<std::vector<Detection>> boxes_; ///< Of the last run, for each stream.
    std::int64_t step_ = 0;
    std::vector<double> times_;
};

/// Alternates between the two as seldom as memory for the sparse answers allows, since each empties the caches.
Agreement play_both(Player& sparse, Player& dense, std::int64_t steps, const Options& options) {
    constexpr std::int64_t most_bytes = std::int64_t{256} << 20;
    const Model& model = dense.runner.network().model();
    Agreement agreement{.measure = measure_for(model, sparse.runner.options().keep.value_or(default_keep(model)))};
    ProgressBar progress(2 * steps, !options.quiet);
    for (std::int64_t done = 0; done < steps;) {
        std::vector<std::vector<Answer>> held;
        for (std::int64_t bytes = 0; done < steps && bytes < most_bytes; ++done, progress.advance()) {
            sparse.play();
            for (const Answer& answer : held.emplace_back(sparse.answers(agreement.measure))) {
                bytes += static_cast<std::int64_t>(sizeof answer + answer.boxes.size() * sizeof(Detection));
                for (const HostTensor& output : answer.outputs) {
                    bytes += output.desc().span_bytes();
                }
            }
        }
        for (const std::vector<Answer>& found : held) {
            dense.play();
            const std::vector<Answer> wanted = dense.answers(agreement.measure);
            for (std::size_t stream = 0; stream < wanted.size(); ++stream) {
                agreement +=
                    agreement.measure == Measure::boxes
                        ? compare_boxes(wanted[stream].boxes, found[stream].boxes)
                        : compare_outputs(model, agreement.measure, wanted[stream].outputs, found[stream].outputs);
            }
            progress.advance();
        }
    }
    return agreement;
}

/// Does all that `convoy run --json` does but write.
class Discarding final : public Sink {
    void take(const Outcome& outcome) override { json_line(outcome.result); }
    void end(std::size_t /*stream*/, const std::exception_ptr& failure) override {
        if (failure) {
            std::rethrow_exception(failure);
        }
    }
};

/// Frames a second, with each stream decoding the file for itself.
std::optional<double> time_pipeline(Runner& runner, std::span<const Part> parts, std::int64_t steps,
                                    const Options& options) {
    const Model& model = runner.network().model();
    const auto streams = static_cast<std::int64_t>(runner.stream_count());
    std::vector<Input> inputs;
    for (const auto [clip, start] : parts) {
        Input& input = inputs.emplace_back(options.inputs[clip], options);
        input.connect(model);
        input.loop(start, steps);
    }
    runner.reset();
    Discarding sink;
    ProgressBar progress(streams * steps, !options.quiet);
    Pipeline pipeline(runner, inputs, options, {.outputs = model.heads.empty()});
    pipeline.run(sink, progress);
    return pipeline.measurement().pipeline_frames_per_second;
}

std::string list_layers(std::vector<LayerStatistics> layers, bool all) {
    std::vector<Row> rows = {{"layer", "path", "kernel", "output", "recomputed", "ms"}};
    if (!all && layers.size() > slowest_layers) {
        std::ranges::stable_sort(layers, std::greater(), &LayerStatistics::seconds);
        layers.resize(slowest_layers);
        rows[0][0] = "slowest layers";
    }
    for (const LayerStatistics& entry : layers) {
        rows.push_back({entry.layer.name, name_of(entry.path), entry.kernel, to_string(entry.layer.shape),
                        percent(entry.work_share), decimal(1000 * entry.seconds, 3)});
    }
    return table("llllrr", rows);
}

Row timing_row(const char* name, const Player& player, const Player& dense) {
    const Measurement& measured = player.measurement;
    return {name,
            decimal(measured.milliseconds_per_run(), 3),
            decimal(1000 * player.median_seconds(), 3),
            decimal(1000 / measured.milliseconds_per_frame(), 1),
            percent(measured.statistics.work_share),
            percent(measured.seconds / dense.measurement.seconds),
            decimal(dense.measurement.seconds / measured.seconds, 2)};
}

std::string describe_frames(const Options& options, const Playlist& playlist, std::int64_t steps) {
    std::string lines;
    for (std::size_t index = 0; index < playlist.clips.size(); ++index) {
        const BenchClip& clip = playlist.clips[index];
        const std::int64_t streams = std::ranges::count(playlist.parts, index, &Part::clip);
        lines += text(playlist.parts.size() > 1 ? text(counted(streams, "stream"), streams > 1 ? ", each " : ", ") : "",
                      counted(steps, "frame"), " of ",
                      options.inputs.empty() ? "noise, " + percent(options.changed_share) + " of which changes"
                                             : printable(options.inputs[index]),
                      options.fps ? text(" at up to ", *options.fps, " a second") : "",
                      clip.is_cut() ? text(", of which the first ", clip.size(), " fit in memory") : "",
                      clip.size() == 1 ? ", which never changes" : "", '\n');
    }
    return lines;
}

/// Removes repeated names. For each original entry it gives the index of its name among those that are left.
std::vector<std::size_t> merge_repeats(std::vector<std::string>& names) {
    std::vector<std::size_t> places;
    for (const std::string& name : std::exchange(names, {})) {
        places.push_back(std::ranges::find(names, name) - names.begin());
        names.resize(std::max(names.size(), places.back() + 1), name);
    }
    return places;
}

Playlist read_playlist(std::span<Input> inputs, std::span<const std::size_t> turns, std::size_t streams,
                       const Model& model, const Options& options) {
    if (inputs.empty()) {
        std::vector clips = {BenchClip::of_noise(model, options.changed_share)};
        return {clips, deal(clips, std::array<std::size_t, 1>{}, streams)};
    }
    Playlist playlist;
    for (Input& input : inputs) {
        if (input.info().live) {
            input.limit(options.frames.value_or(usual_frames));
        } else if (streams > 1) {
            input.limit(std::nullopt); // Several streams start all over the clip, however few frames each plays.
        }
        playlist.clips.push_back(BenchClip::read(input, std::ssize(inputs)));
    }
    playlist.parts = deal(playlist.clips, turns, streams);
    return playlist;
}

} // namespace

void bench_command(const Options& given) {
    Options options = given;
    const std::vector<std::size_t> turns = merge_repeats(options.inputs);
    const std::size_t streams = options.streams.value_or(std::max<std::size_t>(turns.size(), 1));
    require(turns.size() <= streams, "--streams ", streams, " leaves no stream for some of the ", turns.size(),
            " INPUTs");
    require(!options.fps || !options.inputs.empty(), "--fps needs an INPUT");
    const std::shared_ptr<Device> device = open_backend(options.backend);
    std::vector<Input> inputs = open_inputs(options);
    const bool can_reopen =
        !inputs.empty() && std::ranges::none_of(inputs, [](const Input& input) { return input.info().live; }) &&
        std::ranges::none_of(options.inputs,
                             [](const std::string& name) { return name == "-" || name == "/dev/stdin"; });
    const Network network = load_network_for(device, options, inputs, MissingWeights::draw_at_random);
    const RunnerOptions sparse_options = options.rule.runner_options(network);
    StreamCapacity(network, sparse_options).require_for(streams);
    OutputGuard guard(options, network.model(), inputs);
    guard.claim("--stats", options.stats);
    const Playlist playlist = read_playlist(inputs, turns, streams, network.model(), options);
    const std::int64_t longest = std::ranges::max_element(playlist.clips, {}, &BenchClip::size)->size();
    const bool is_clip = !inputs.empty() && longest > 1;
    const std::int64_t steps = options.frames.value_or(is_clip ? longest : usual_frames);
    inputs.clear();

    Player dense(network, {}, playlist);
    dense.warm_up(is_clip);
    std::optional<Player> sparse;
    std::optional<Baseline> baseline;
    if (sparse_options.rule) {
        sparse.emplace(network, sparse_options, playlist).warm_up(is_clip);
        const Agreement agreement = play_both(*sparse, dense, steps, options);
        baseline = {dense.measurement, agreement};
        sparse->measurement.statistics = sparse->runner.statistics();
        sparse->measurement.statistics.time_share = sparse->measurement.seconds / dense.measurement.seconds;
    } else {
        for (ProgressBar progress(steps, !options.quiet); dense.measurement.runs < steps; progress.advance()) {
            dense.play();
        }
    }
    dense.measurement.statistics = dense.runner.statistics();
    Player& chosen = sparse ? *sparse : dense;
    chosen.measurement.median_seconds = chosen.median_seconds();
    chosen.time_layers();
    if (can_reopen && !options.network_only) {
        chosen.measurement.pipeline_frames_per_second = time_pipeline(chosen.runner, playlist.parts, steps, options);
    }

    std::vector<Row> rows = {{"", "mean ms", "median ms", "frames/s", "work", "time", "speed-up"},
                             timing_row("dense", dense, dense)};
    std::string notes = streams > 1 ? "Times are for a frame of every stream.\n" : "";
    if (const std::optional<double> seconds = chosen.measurement.suppression_seconds) {
        notes += text("Times run to the decoded boxes. Reading those back and suppressing takes ",
                      decimal(1000 * *seconds / static_cast<double>(steps), 3), " ms more.\n");
    }
    if (sparse && baseline) {
        rows.push_back(timing_row("sparse", *sparse, dense));
        notes += text("Against dense: ", to_string(baseline->agreement), ".\n");
        if (const std::optional<Audits>& audits = sparse->measurement.statistics.audits) {
            notes += text("Its own checks: ", describe(*audits), ".\n");
        }
        if (const std::string note = describe_back_off(sparse->measurement.statistics); !note.empty()) {
            notes += text("It ", note, ".\n");
        }
    }
    if (const std::optional<double> rate = chosen.measurement.pipeline_frames_per_second) {
        notes += text("The whole pipeline, from the file to the results: ", decimal(*rate, 1), " frames/s ",
                      rows.back()[0], ".\n");
    }
    if (options.stats != "-") {
        print(text(printable(options.model), has_weights(options) ? "" : " with random weights", ", ",
                   describe(network), " (", device->description(), ")\n", describe_frames(options, playlist, steps),
                   '\n', list_layers(chosen.measurement.statistics.layers, options.all_layers), '\n',
                   table("lrrrrrr", rows), notes.empty() ? "" : "\n", notes));
    }
    if (!options.stats.empty()) {
        write_stats(options, chosen.runner, chosen.measurement, baseline);
    }
}

} // namespace convoy::cli

#include "cli/console.hpp"
#include "cli/output_guard.hpp"
#include "cli/reports.hpp"
#include "media/io.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <random>

namespace convoy::cli {
namespace {

constexpr std::int64_t usual_frames = 30;
constexpr std::int64_t warm_up_frames = 3;
constexpr std::int64_t most_bytes_held = std::int64_t{1} << 30;

/// Two frames of noise, which differ in a central rectangle that covers `share` of them. Any further inputs are zero.
std::vector<Frame> synthetic_frames(const Model& model, double share) {
    const InputFormat& format = model.input;
    require(format.width > 0, "the model's first input is not an image, [N, C, H, W]");
    std::vector<Upload> others;
    for (const Port& port : std::span(model.graph.inputs()).subspan(1)) {
        others.push_back({HostTensor(DType::float32, model.graph.shape(port.value))});
    }
    std::mt19937 random(1);
    std::uniform_real_distribution<float> noise(0, format.range());
    const Shape shape = {1, format.height, format.width, format.channels};
    std::vector<float> values(element_count(shape));
    std::generate(values.begin(), values.end(), [&] { return noise(random); });
    const HostTensor first(shape, values);

    const std::int64_t rows = std::lround(static_cast<double>(format.height) * std::sqrt(share));
    const std::int64_t columns = std::lround(static_cast<double>(format.width) * std::sqrt(share));
    for (std::int64_t row = 0; row < rows; ++row) {
        const std::int64_t pixel = ((format.height - rows) / 2 + row) * format.width + (format.width - columns) / 2;
        std::generate_n(values.begin() + pixel * format.channels, columns * format.channels,
                        [&] { return noise(random); });
    }
    return {{first, Layout::nhwc, {}, others}, {HostTensor(shape, std::move(values)), Layout::nhwc, {}, others}};
}

/// Decoding beforehand leaves every core to the network.
std::vector<Frame> read_frames(Input input, const InputFormat& format) {
    std::vector<Frame> frames;
    for (std::int64_t bytes = 0; bytes < most_bytes_held;) {
        const std::optional<Frame> frame = input.next(format);
        if (!frame) {
            break;
        }
        bytes += frame->tensor.desc().span_bytes();
        frames.push_back({.tensor = frame->tensor, .layout = frame->layout, .others = frame->others});
    }
    return frames;
}

/// Plays the frames forwards and backwards, so that a short clip has no cut.
const Frame& frame_at(const std::vector<Frame>& frames, std::int64_t step) {
    const std::int64_t period = std::max<std::int64_t>(2 * std::ssize(frames) - 2, 1);
    return frames[std::min(step % period, period - step % period)];
}

struct Timing {
    Measurement measurement;
    double median_seconds = 0;
};

Timing time_network(const Network& network, const std::optional<ChangeRule>& rule, const std::vector<Frame>& frames,
                    const Options& options) {
    Runner runner(network, RunnerOptions{.changes = rule});
    const std::int64_t count = options.frames.value_or(usual_frames);
    ProgressBar progress(options.time_layers ? 2 * count : count, !options.quiet);
    const auto play = [&](const std::function<void(const Frame&)>& run) {
        runner.reset();
        for (std::int64_t step = 0; step < warm_up_frames; ++step) {
            frame_at(frames, step).infer(runner);
        }
        runner.clear_statistics();
        for (std::int64_t step = 0; step < count; ++step, progress.advance()) {
            media::stop_if_asked();
            run(frame_at(frames, warm_up_frames + step));
        }
    };

    Measurement measurement;
    std::vector<double> times;
    play([&](const Frame& frame) {
        const double before = measurement.seconds;
        measurement.run(runner, frame);
        times.push_back(measurement.seconds - before);
    });
    if (options.time_layers) {
        play([&](const Frame& frame) {
            frame.upload_to(runner);
            runner.run_timed();
        });
    }
    measurement.add(runner.statistics());
    std::sort(times.begin(), times.end());
    return {measurement, times[times.size() / 2]};
}

std::string list_layers(const Statistics& statistics) {
    std::vector<Row> rows = {{"layer", "kernel", "output", "recomputed", "ms"}};
    for (const auto& [layer, kernel, share, seconds] : statistics.layers) {
        rows.push_back({layer.name, kernel, to_string(layer.shape), percent(share), decimal(1000 * seconds, 3)});
    }
    return table("lllrr", rows);
}

} // namespace

void bench_command(const Options& options) {
    require(options.inputs.size() <= 1, "bench takes at most one INPUT, not ", options.inputs.size());
    const std::shared_ptr<Device> device = open_device(options.backend);
    Options reading = options;
    reading.frames = warm_up_frames + options.frames.value_or(usual_frames);
    std::vector<Input> inputs = open_inputs(reading);
    const Network network(device, load_model_for(options, inputs, MissingWeights::draw_at_random), options.network);
    OutputGuard guard(options, network.model(), inputs);
    guard.claim("--stats", options.stats);
    const InputFormat& format = network.model().input;
    const std::vector<Frame> frames = inputs.empty() ? synthetic_frames(network.model(), options.changed_share)
                                                     : read_frames(std::move(inputs[0]), format);

    std::string report =
        text(printable(options.model), has_weights(options) ? "" : " with random weights", ", ", describe(network),
             " (", device->description(), ")\n", counted(options.frames.value_or(usual_frames), "frame"), " of ",
             inputs.empty() ? "noise, " + percent(options.changed_share) + " of which changes"
                            : printable(options.inputs[0]),
             frames.size() == 1 ? ", which never changes" : "", "\n\n");
    std::vector<Timing> timings = {time_network(network, std::nullopt, frames, options)};
    if (options.changes) {
        timings.push_back(time_network(network, options.changes, frames, options));
    }
    if (options.time_layers) {
        report += list_layers(timings.back().measurement.statistics) + '\n';
    }
    std::vector<Row> rows = {{"", "mean ms", "median ms", "frames/s", "work", "speed-up"}};
    for (const auto& [measurement, median_seconds] : timings) {
        const double mean = measurement.milliseconds_per_frame();
        rows.push_back({rows.size() == 1 ? "dense" : "sparse", decimal(mean, 3), decimal(1000 * median_seconds, 3),
                        decimal(1000 / mean, 1), percent(measurement.statistics.work_share),
                        decimal(timings[0].measurement.milliseconds_per_frame() / mean, 2)});
    }
    if (options.stats != "-") {
        print(report + table("lrrrrr", rows));
    }
    if (!options.stats.empty()) {
        write_stats(options, network, timings.back().measurement);
    }
}

} // namespace convoy::cli

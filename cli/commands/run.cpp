#include "cli/model.hpp"
#include "cli/output/console.hpp"
#include "cli/output/renderer.hpp"
#include "cli/pipeline.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <unistd.h>

namespace convoy::cli {
namespace {

/// The files and the text that the results become.
class Outputs final : public Sink {
public:
    Outputs(const Options& options, const Model& model, std::span<const Input> inputs)
        : options_(options), model_(model), inputs_(inputs), guard_(options, model, inputs), streams_(inputs.size()) {
        for (std::size_t index = 0; index < streams_.size(); ++index) {
            StreamFiles& files = streams_[index];
            if (!options.tensors.empty()) {
                const std::string folder = options.tensors + (streams_.size() > 1 ? text("/stream", index) : "");
                guard_.make_folder(folder);
                for (std::size_t output = 0; output < model.graph.outputs().size(); ++output) {
                    guard_.claim("--tensors", files.tensor_paths.emplace_back(text(folder, "/output", output, ".npy")));
                }
            }
            if (!options.render.empty()) {
                files.renderer.emplace(options, index, inputs[index], guard_);
            }
        }
        guard_.claim("--json", options.json);
        guard_.claim("--stats", options.stats);
    }

    /// With no output asked for, the results are printed for people.
    bool prints_text() const {
        return options_.json.empty() && options_.tensors.empty() && options_.render.empty() && options_.stats.empty();
    }

    Pipeline::Needs needs() const {
        const bool renders = !options_.render.empty();
        return {.inputs = renders,
                .outputs = !options_.tensors.empty() || (renders && model_.is_image_to_image) ||
                           (prints_text() && model_.classes() == 0),
                .changed = options_.show_changes,
                .layer_times = !options_.stats.empty()};
    }

    void take(const Outcome& outcome) override {
        StreamFiles& files = streams_[outcome.result.stream];
        for (std::size_t output = 0; output < files.tensor_paths.size(); ++output) {
            if (output == files.tensors.size()) {
                files.tensors.emplace_back(files.tensor_paths[output]);
            }
            const HostTensor& values = outcome.outputs[output];
            files.tensors[output].append(values.shape().empty() ? values.reshaped({1}) : values);
        }
        if (!options_.json.empty()) {
            json_.write(json_line(outcome.result));
        } else if (prints_text()) {
            print(model_.classes() > 0 ? text_lines(outcome.result)
                                       : text_lines(outcome.result, model_.graph.outputs(), outcome.outputs));
        }
        if (files.renderer) {
            files.renderer->add(outcome, model_.is_image_to_image);
        }
    }

    void end(std::size_t stream, const std::exception_ptr& failure) override {
        if (failure) {
            try {
                std::rethrow_exception(failure);
            } catch (const Error& error) {
                tell(streams_.size() > 1 ? text("stream ", stream, ": ", error.what()) : error.what());
                an_input_failed_ = true;
            }
        } else if (const std::string& warning = inputs_[stream].info().warning; !warning.empty()) {
            tell(warning);
        }
        finish(stream);
    }

    void finish(std::size_t stream) {
        StreamFiles files = std::exchange(streams_[stream], {});
        if (files.renderer) {
            files.renderer->finish();
        }
    }

    void close() { json_.close(); }
    bool an_input_failed() const { return an_input_failed_; }

private:
    struct StreamFiles {
        std::optional<Renderer> renderer;
        std::vector<std::string> tensor_paths;
        std::vector<NpyWriter> tensors;
    };

    const Options& options_;
    const Model& model_;
    std::span<const Input> inputs_;
    OutputGuard guard_;
    video::RecordFile json_{options_.json};
    std::vector<StreamFiles> streams_;
    bool an_input_failed_ = false;
};

/// Zero when any is unknown.
std::int64_t expected_frames(std::span<const Input> inputs) {
    std::int64_t total = 0;
    for (const Input& input : inputs) {
        if (input.expected_frames() == 0) {
            return 0;
        }
        total += input.expected_frames();
    }
    return total;
}

} // namespace

void run_command(const Options& options) {
    require(!options.show_changes || !options.render.empty(), "--show-changes needs --render");
    const std::shared_ptr<Device> device = open_backend(options.backend);
    std::vector<Input> inputs = open_inputs(
        options, options.inputs.size() > 1 ? BadInputs::fail_when_read : BadInputs::refuse, most_open_files(options));
    const Network network = load_network_for(device, options, inputs, MissingWeights::refuse);
    RunnerOptions settings = options.rule.runner_options(network);
    settings.streams = streams_for(inputs, options, StreamCapacity(network, settings));
    Outputs outputs(options, network.model(), inputs);
    Runner runner(network, settings);

    // After any failure the outputs are still completed, and then the first is thrown.
    std::exception_ptr failure;
    const auto attempt = [&](const std::function<void()>& action) {
        try {
            action();
        } catch (const std::exception&) {
            failure = failure ? failure : std::current_exception();
        }
    };
    Measurement measurement;
    {
        const bool lines_fill_terminal = (outputs.prints_text() || options.json == "-") && isatty(STDOUT_FILENO) != 0;
        ProgressBar progress(expected_frames(inputs), !options.quiet && !lines_fill_terminal);
        Pipeline pipeline(runner, inputs, options, outputs.needs());
        attempt([&] { pipeline.run(outputs, progress); });
        measurement = pipeline.measurement();
    }
    for (std::size_t stream = 0; stream < inputs.size(); ++stream) {
        attempt([&] { outputs.finish(stream); });
    }
    attempt([&] {
        outputs.close();
        measurement.statistics = runner.statistics();
        if (!options.stats.empty() && measurement.frames > 0) {
            write_stats(options, runner, measurement);
        }
    });
    if (failure) {
        std::rethrow_exception(failure);
    }
    if (outputs.an_input_failed()) {
        throw AlreadyTold();
    }
    const std::optional<Audits>& audits = measurement.statistics.audits;
    if (audits && audits->verdict() == Verdict::missed) {
        tell(text("warning: sparse frames were less accurate than asked: ", describe(*audits)));
    }
    if (!options.quiet) {
        const std::optional<double> time_share = measurement.statistics.time_share;
        const std::string back_off = describe_back_off(measurement.statistics);
        const std::string hint = suggest_precision(network);
        tell(text(counted(measurement.statistics.frames, "frame"), " at ", describe(network), ": ",
                  decimal(measurement.milliseconds_per_frame(), 2), " ms each in the network, doing ",
                  percent(measurement.statistics.work_share), " of the work",
                  time_share ? text(" in ", percent(*time_share), " of a dense run's time; ") : "; ",
                  decimal(measurement.pipeline_frames_per_second.value_or(0), 1), " a second in all",
                  audits ? "; " + describe(*audits) : "", back_off.empty() ? "" : "; ", back_off,
                  hint.empty() ? "" : "; ", hint));
    }
}

} // namespace convoy::cli

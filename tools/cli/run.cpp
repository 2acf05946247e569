#include "cli/console.hpp"
#include "cli/pictures.hpp"
#include "cli/renderer.hpp"
#include "media/io.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <unistd.h>

#include <exception>
#include <list>

namespace convoy::cli {
namespace {

/// An input with its state and its outputs.
struct Feed {
    std::size_t index = 0;
    Input input;
    std::optional<Runner> runner;
    std::optional<Renderer> renderer;
    std::vector<std::string> tensor_paths;
    std::vector<NpyWriter> tensors;
};

/// Takes a frame of each stream in turn, so that live ones all advance.
class Run {
public:
    Run(const Options& options, const std::shared_ptr<Device>& device, std::vector<Input> inputs)
        : options_(options), network_(device, load_model_for(options, inputs, MissingWeights::refuse), options.network),
          guard_(options, model(), inputs) {
        if (!options.names.empty()) {
            names_ = read_class_names(options.names, model().classes());
        }
        for (Input& input : inputs) {
            feeds_.push_back({.index = feeds_.size(), .input = std::move(input)});
        }
        claim_outputs();
    }

    /// After any failure it still completes the outputs, and then throws the first.
    void execute() {
        attempt([&] { run_frames(); });
        for (Feed& feed : feeds_) {
            attempt([&] { finish(feed); });
        }
        attempt([&] { finish_reports(); });
        if (failure_) {
            std::rethrow_exception(failure_);
        }
        for (const std::string& warning : warnings_) {
            tell(warning);
        }
        if (!options_.quiet) {
            tell(text(counted(measurement_.statistics.frames, "frame"), " at ", describe(network_), ": ",
                      decimal(measurement_.milliseconds_per_frame(), 2), " ms each in the network, doing ",
                      percent(measurement_.statistics.work_share), " of the work"));
        }
    }

private:
    const Model& model() const { return network_.model(); }

    /// With no output asked for, the results are printed for people.
    bool prints_text() const {
        return options_.json.empty() && options_.tensors.empty() && options_.render.empty() && options_.stats.empty();
    }

    void attempt(const std::function<void()>& action) {
        try {
            action();
        } catch (const std::exception&) {
            failure_ = failure_ ? failure_ : std::current_exception();
        }
    }

    void claim_outputs() {
        for (Feed& feed : feeds_) {
            if (!options_.tensors.empty()) {
                const std::string folder = options_.tensors + (feeds_.size() > 1 ? text("/stream", feed.index) : "");
                guard_.make_folder(folder);
                for (std::size_t output = 0; output < model().graph.outputs().size(); ++output) {
                    guard_.claim("--tensors", feed.tensor_paths.emplace_back(text(folder, "/output", output, ".npy")));
                }
            }
            if (!options_.render.empty()) {
                feed.renderer.emplace(options_, feed.index, feed.input, guard_);
            }
        }
        guard_.claim("--json", options_.json);
        guard_.claim("--stats", options_.stats);
    }

    void run_frames() {
        std::int64_t total = 0;
        bool total_is_known = true;
        for (const Feed& feed : feeds_) {
            total += feed.input.expected_frames();
            total_is_known = total_is_known && feed.input.expected_frames() > 0;
        }
        const bool lines_fill_terminal = (prints_text() || options_.json == "-") && isatty(STDOUT_FILENO) != 0;
        ProgressBar progress(total_is_known ? total : 0, !options_.quiet && !lines_fill_terminal);
        while (!feeds_.empty()) {
            for (auto feed = feeds_.begin(); feed != feeds_.end();) {
                std::optional<Frame> frame = feed->input.next(model().input);
                const bool last = !frame || feed->input.has_one_frame();
                if (frame) {
                    run_frame(*feed, std::move(*frame));
                    progress.advance();
                }
                if (last) {
                    finish(*feed);
                }
                feed = last ? feeds_.erase(feed) : std::next(feed);
            }
        }
    }

    /// A thousand pictures are a thousand streams, and need only one runner.
    Runner take_runner() {
        if (idle_runners_.empty()) {
            return Runner(network_, RunnerOptions{.changes = options_.changes});
        }
        Runner runner = std::move(idle_runners_.back());
        idle_runners_.pop_back();
        runner.reset();
        return runner;
    }

    void run_frame(Feed& feed, Frame frame) {
        Runner& runner = feed.runner ? *feed.runner : feed.runner.emplace(take_runner());
        measurement_.run(runner, frame);
        const std::vector<HostTensor> outputs = runner.outputs();
        for (std::size_t output = 0; output < feed.tensor_paths.size(); ++output) {
            if (output == feed.tensors.size()) {
                feed.tensors.emplace_back(feed.tensor_paths[output]);
            }
            feed.tensors[output].append(outputs[output].shape().empty() ? outputs[output].reshaped({1})
                                                                        : outputs[output]);
        }

        InputFormat format = model().input;
        if (!frame.picture) {
            format.fit = Fit::stretch; // A tensor is its own source, padding and all.
        }
        const FrameResult result{feed.index, feed.input.frames_read() - 1, interpret(outputs, frame, format)};
        if (!options_.json.empty()) {
            json_.write(json_line(result));
        } else if (prints_text()) {
            print(model().classes() > 0 ? text_lines(result) : text_lines(result, model().graph.outputs(), outputs));
        }
        if (feed.renderer) {
            if (model().is_image_to_image) {
                frame.picture = picture_of_output(outputs.front(), frame, format);
            }
            feed.renderer->add(std::move(frame), format, result,
                               options_.show_changes ? runner.changed_pixels() : HostTensor());
        }
    }

    std::vector<Finding> interpret(const std::vector<HostTensor>& outputs, const Frame& frame,
                                   const InputFormat& format) const {
        const auto label = [&](std::int64_t index) { return index < std::ssize(names_) ? names_[index] : text(index); };
        std::vector<Finding> findings;
        if (!model().heads.empty()) {
            const std::int64_t width = frame.picture ? frame.picture->width : format.width;
            const std::int64_t height = frame.picture ? frame.picture->height : format.height;
            for (const auto& [index, score, box] : detect(model(), outputs, options_.detection)) {
                findings.push_back({index, label(index), score, to_source(box, format, width, height)});
            }
        } else if (model().is_classifier()) {
            for (const auto& [index, score] : top_classes(outputs.front(), options_.top)) {
                findings.push_back({index, label(index), score});
            }
        }
        return findings;
    }

    void finish(Feed& feed) {
        if (feed.runner) {
            idle_runners_.push_back(std::move(*feed.runner));
            feed.runner.reset();
        }
        if (!feed.input.info().warning.empty()) {
            warnings_.push_back(feed.input.info().warning);
        }
        if (feed.renderer) {
            feed.renderer->finish();
        }
    }

    void finish_reports() {
        json_.close();
        for (Runner& runner : idle_runners_) {
            measurement_.add(runner.statistics());
        }
        if (!options_.stats.empty() && measurement_.statistics.frames > 0) {
            write_stats(options_, network_, measurement_);
        }
    }

    const Options& options_;
    Network network_;
    OutputGuard guard_;
    std::vector<std::string> names_;
    media::RecordFile json_{options_.json};
    std::list<Feed> feeds_;
    std::vector<Runner> idle_runners_;
    Measurement measurement_;
    std::vector<std::string> warnings_;
    std::exception_ptr failure_;
};

} // namespace

void run_command(const Options& options) {
    require(!options.show_changes || !options.render.empty(), "--show-changes needs --render");
    const std::shared_ptr<Device> device = open_device(options.backend);
    Run(options, device, open_inputs(options)).execute();
}

} // namespace convoy::cli

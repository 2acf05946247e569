#include "cli/model.hpp"
#include "cli/output/console.hpp"
#include "cli/output/output_guard.hpp"
#include "cli/output/reports.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/evaluation.hpp>

#include <filesystem>

namespace convoy::cli {
namespace {

/// Each run takes so many frames in a row, since a change of runs empties the caches.
constexpr std::size_t most_frames_held = 32;
constexpr std::int64_t most_bytes_held = std::int64_t{256} << 20;

EvaluationOptions settings_for(const Options& options, const Model& model, const Input& input) {
    EvaluationOptions settings{options.truth, options.rules, options.rates, options.detection};
    settings.class_names = options.names.empty() ? model.class_names : read_class_names(options.names, model.classes());
    settings.detection.classes = find_classes(options.classes, settings.class_names, model.classes());
    // The folders above a picture may tell it from others of its name.
    for (const std::string& file : input.info().files) {
        settings.files.push_back(std::filesystem::absolute(file).lexically_normal());
    }
    return settings;
}

void run_frames(Input& input, const Model& model, std::span<const std::string> files, Evaluation& evaluation,
                bool quiet) {
    ProgressBar progress(input.expected_frames(), !quiet);
    RunnerLoaders loaders(model);
    std::vector<EvaluationFrame> held;
    std::int64_t bytes = 0;
    const auto run_held = [&] {
        evaluation.add(held);
        for (bytes = 0; !held.empty(); held.pop_back()) {
            progress.advance();
        }
    };
    while (const std::optional<Frame> frame = input.next()) {
        const auto& picture = frame->inputs.front().picture;
        const auto upload = [&loaders, kept = *frame](Runner& runner) {
            video::stop_if_asked();
            loaders.load(kept, runner);
        };
        held.push_back({upload, picture ? picture->width : 0, picture ? picture->height : 0, frame->time,
                        files.empty() ? "" : files[frame->number]});
        bytes += frame->bytes();
        if (held.size() == most_frames_held || bytes >= most_bytes_held) {
            run_held();
        }
    }
    run_held();
}

std::string report_text(const Options& options, const Network& network, const EvaluationReport& report) {
    const auto shown = [](std::optional<double> value) { return value ? decimal(*value, 3) : "-"; };
    std::vector<Row> rows = {{"run", "frames", "work", "ms", "time", "AP", "AP50", "AP75", "small", "medium", "large",
                              "AR", report.skipping.empty() ? "" : "skipping"}};
    for (const auto* runs : {&report.runs, &report.skipping}) {
        for (const EvaluatedRun& run : *runs) {
            const BoxAccuracy& found = run.accuracy;
            rows.push_back({run.fps ? text(run.name, ", ", *run.fps, " fps") : run.name, text(run.frames_run),
                            percent(run.total_work_share), decimal(1000 * run.seconds_per_frame, 2),
                            percent(run.seconds_per_frame / report.runs[0].seconds_per_frame), shown(found.ap),
                            shown(found.ap50), shown(found.ap75), shown(found.ap_small), shown(found.ap_medium),
                            shown(found.ap_large), shown(found.ar100), run.skipping_ap ? shown(run.skipping_ap) : ""});
        }
    }
    return text(printable(options.model), ", ", describe(network), '\n', counted(report.judged_frames, "frame"), " of ",
                printable(options.inputs[0]), ", against ",
                report.truth.empty() ? "the dense run" : printable(report.truth), " (true boxes: ", report.true_boxes,
                ")\n\n", table("lrrrrrrrrrrrr", rows),
                report.skipping.empty() ? ""
                                        : "\nWork includes audits. Frames that do not run get the last boxes, moved on "
                                          "linearly.\nThe last column is the AP of 1 frame in N at the same work.\n");
}

void write(const std::string& path, const std::string& content) {
    video::RecordFile file(path);
    file.write(content);
    file.close();
}

} // namespace

void eval_command(const Options& options) {
    require(options.inputs.size() == 1, "eval takes one INPUT, not ", options.inputs.size());
    require(options.plot.empty() || options.plot == "-" || video::extension_of(options.plot) == ".svg",
            "--plot writes SVG, so its name must end in .svg");
    const std::shared_ptr<Device> device = open_backend(options.backend);
    std::vector<Input> inputs = open_inputs(options);
    Input& input = inputs.front();
    require(!input.info().live || options.inputs[0] == "-" || options.frames,
            "a live INPUT may never end; give --frames");
    const Model model = load_model_for(options, inputs, MissingWeights::refuse);
    OutputGuard guard(options, model, inputs);
    guard.claim("--json", options.json);
    guard.claim("--plot", options.plot);

    const Network network = network_for(device, model, options);
    Options dense = options;
    dense.network.precision = options.reference_precision.value_or(Precision::f32);
    const Network reference =
        dense.network.precision == options.network.precision ? network : network_for(device, model, dense);
    const EvaluationOptions settings = settings_for(options, model, input);
    Evaluation evaluation(network, reference, settings);
    run_frames(input, model, settings.files, evaluation, options.quiet);
    const EvaluationReport report = evaluation.report();

    if (!input.info().warning.empty()) {
        tell(input.info().warning);
    }
    for (const std::string& note : report.notes) {
        tell(note);
    }
    if (options.json != "-" && options.plot != "-") {
        print(report_text(options, network, report));
    }
    if (!options.json.empty()) {
        write(options.json, to_json(report));
    }
    if (!options.plot.empty()) {
        write(options.plot, to_svg(report));
    }
}

} // namespace convoy::cli

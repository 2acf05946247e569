#include "cli/output/reports.hpp"

#include "cli/output/console.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/conv2d.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace convoy::cli {
namespace {

using Json = nlohmann::ordered_json;

/// The double with the float's shortest digits: 0.1, where a plain conversion prints 0.10000000149011612.
double shortest(float value) {
    std::array<char, 32> digits{};
    double result = value;
    std::from_chars(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr, result);
    return result;
}

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

std::string dump(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

void add_times_around(Json& stats, const Measurement& measurement) {
    for (const auto& [key, seconds] : {std::pair("loading_ms_per_run", measurement.loading_seconds),
                                       std::pair("suppression_ms_per_run", measurement.suppression_seconds)}) {
        if (seconds) {
            stats[key] = 1000 * *seconds / static_cast<double>(measurement.runs);
        }
    }
}

void add_geometry(Json& entry, const Detection& object, std::int64_t width, std::int64_t height) {
    const Box& box = object.box;
    entry["box"] = {shortest(box.left), shortest(box.top), shortest(box.right), shortest(box.bottom)};
    for (const auto& [x, y, score] : object.keypoints) {
        entry["keypoints"].push_back({shortest(x), shortest(y), shortest(score)});
    }
    if (object.mask) {
        entry["mask"] = {{"size", {height, width}}, {"counts", coco_counts(mask_of(object), width, height)}};
    }
    if (object.corners) {
        for (const auto& [x, y] : *object.corners) {
            entry["corners"].push_back({shortest(x), shortest(y)});
        }
    }
}

const char* explain(BackOffReason reason) {
    switch (reason) {
    case BackOffReason::too_much_changes: return "so much changed that dense frames were quicker";
    case BackOffReason::unsteady_picture: return "the exposure swung or the camera moved";
    case BackOffReason::cannot_pay: break;
    }
    return "on this device sparse frames cannot be quicker for so small a network or so few streams";
}

} // namespace

std::string json_line(const FrameResult& result) {
    Json line = {{"stream", result.stream}, {"frame", result.frame}, {"detections", Json::array()}};
    for (const auto& [class_index, label, score, object] : result.findings) {
        Json entry = {{"class", class_index}, {"label", label}, {"score", shortest(score)}};
        if (object) {
            add_geometry(entry, *object, result.width, result.height);
        }
        line[object ? "detections" : "classes"].push_back(std::move(entry));
    }
    return dump(line, -1);
}

std::string text_lines(const FrameResult& result) {
    std::string lines = text("stream ", result.stream, ", frame ", result.frame, ":");
    lines += result.findings.empty() ? " nothing found\n" : "\n";
    for (const auto& [class_index, label, score, object] : result.findings) {
        lines += text("  ", decimal(score, 3), "  ", printable(label));
        if (object) {
            const Box& box = object->box;
            lines += text("  [", decimal(box.left, 1), ", ", decimal(box.top, 1), ", ", decimal(box.right, 1), ", ",
                          decimal(box.bottom, 1), "]");
        }
        lines += '\n';
    }
    return lines;
}

std::string text_lines(const FrameResult& result, const std::vector<Port>& ports,
                       const std::vector<HostTensor>& outputs) {
    std::string lines = text("stream ", result.stream, ", frame ", result.frame, ":\n");
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        lines += text("  ", printable(ports[index].name), "  ", to_string(outputs[index].shape()));
        if (outputs[index].elements() > 0) {
            const auto [least, most] = std::ranges::minmax(outputs[index].floats());
            lines += text(", from ", least, " to ", most);
        }
        lines += '\n';
    }
    return lines;
}

void Measurement::add_run(double run_seconds, std::int64_t streams) {
    seconds += run_seconds;
    frames += streams;
    ++runs;
}

void write_stats(const Options& options, const Runner& runner, const Measurement& measurement,
                 const std::optional<Baseline>& baseline) {
    const Network& network = runner.network();
    Json layers = Json::array();
    for (const LayerStatistics& entry : measurement.statistics.layers) {
        layers.push_back({{"name", entry.layer.name},
                          {"op", entry.layer.op},
                          {"path", name_of(entry.path)},
                          {"kernel", entry.kernel},
                          {"shape", entry.layer.shape},
                          {"flops", entry.layer.flops},
                          {"work_share", entry.work_share},
                          {"ms", measurement.has_layer_times ? Json(1000 * entry.seconds) : Json()}});
    }
    Json rule;
    if (const std::optional<ChangeRule>& start = runner.options().rule) {
        rule = {{"level", shortest(start->level)},
                {"adaptive", start->adaptive},
                {"radius", start->radius},
                {"layer_threshold", shortest(start->layer_threshold)},
                {"taper", shortest(start->taper)},
                {"refresh_period", start->refresh_period},
                {"sweep_period", start->sweep_period}};
        if (!options.rule.profile.empty()) {
            rule["profile"] = options.rule.profile;
        }
    }
    const std::optional<BackOffReason> reason = measurement.statistics.back_off_reason;
    Json stats = {{"backend", network.device().name()},
                  {"device", network.device().description()},
                  {"precision", name_of(network.options().precision)},
                  {"exact", network.options().mode == Mode::exact},
                  {"width", network.model().input.width},
                  {"height", network.model().input.height},
                  {"change_rule", rule},
                  {"streams", runner.stream_count()},
                  {"frames", measurement.statistics.frames},
                  {"dense_frames", measurement.statistics.dense_frames},
                  {"backed_off_frames", measurement.statistics.backed_off_frames},
                  {"back_off_reason", reason ? Json(name_of(*reason)) : Json()},
                  {"ms_per_frame", measurement.milliseconds_per_frame()},
                  {"ms_per_run", measurement.milliseconds_per_run()},
                  {"pipeline_frames_per_second", or_null(measurement.pipeline_frames_per_second)},
                  {"work_share", measurement.statistics.work_share},
                  {"time_share", or_null(measurement.statistics.time_share)}};
    add_times_around(stats, measurement);
    if (measurement.median_seconds) {
        stats["median_ms_per_run"] = 1000 * *measurement.median_seconds;
    }
    if (baseline) {
        stats["against_dense"] = {{"ms_per_frame", baseline->dense.milliseconds_per_frame()},
                                  {"ms_per_run", baseline->dense.milliseconds_per_run()},
                                  {"measure", name_of(baseline->agreement.measure)},
                                  {"value", or_null(baseline->agreement.value())},
                                  {"count", std::llround(baseline->agreement.loss.count)}};
        add_times_around(stats["against_dense"], baseline->dense);
    }
    if (const std::optional<Audits>& audits = measurement.statistics.audits) {
        stats["audits"] = {{"keep", audits->keep.value},
                           {"measure", name_of(audits->agreement.measure)},
                           {"value", or_null(audits->agreement.value())},
                           {"count", std::llround(audits->agreement.loss.count)},
                           {"verdict", name_of(audits->verdict())},
                           {"frames", audits->agreement.frames},
                           {"work_share", audits->dense_frames / double(measurement.statistics.frames)}};
    }
    stats["layers"] = std::move(layers);
    video::RecordFile file(options.stats);
    file.write(dump(stats, 2));
    file.close();
}

std::string describe(const Network& network) {
    return text(network.model().input.width, "x", network.model().input.height, ", ",
                name_of(network.options().precision), network.options().mode == Mode::exact ? ", exact" : "", ", on ",
                network.device().name());
}

std::string describe(const Audits& audits) {
    if (audits.agreement.frames == 0) {
        return text("no audit was due (keeping ", to_string(audits.keep), ")");
    }
    const Agreement& found = audits.agreement;
    const bool is_unproven = audits.verdict() == Verdict::unproven;
    std::string result = to_string(found) + (found.measure == Measure::boxes ? " that changed" : "");
    if (is_unproven) { // An agreement would promise what these few cannot.
        const auto count = static_cast<std::int64_t>(found.loss.count);
        result =
            text(count > 0 ? text("only ", count) : "no",
                 found.measure == Measure::boxes ? " confident boxes" : " results", " that changed",
                 found.loss.error > 0 ? ", one of them lost" : "", ": too little evidence, so the rule stayed tight");
    }
    return text(counted(found.frames, "audit"), " found ", result, " (keeping ", to_string(audits.keep), ")");
}

std::string suggest_precision(const Network& network) {
    const NetworkOptions& options = network.options();
    if (options.mode == Mode::exact || (options.precision != Precision::f32 && options.precision != Precision::tf32)) {
        return {};
    }
    const auto flops_in = [&](DType dtype) {
        const std::array inputs = {TensorDesc::channels_last(dtype, {1, 64, 64, 64}),
                                   TensorDesc::contiguous(dtype, {64, 64, 3, 3})};
        return network.device().speed(Conv2d(), inputs, dtype, false).flops_per_second;
    };
    // Without tensor cores, float16 is at most twice as quick.
    return flops_in(DType::float16) > 2 * flops_in(DType::float32)
               ? "this GPU has tensor cores, on which --precision f16 is usually quicker"
               : "";
}

std::string describe_back_off(const Statistics& statistics) {
    if (!statistics.back_off_reason) {
        return {};
    }
    return text("backed off to dense for ", statistics.backed_off_frames, " of ", counted(statistics.frames, "frame"),
                ", because ", explain(*statistics.back_off_reason));
}

} // namespace convoy::cli

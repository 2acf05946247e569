#include <convoy/net/evaluation.hpp>

#include "tuning/json_fields.hpp"

#include <convoy/core/error.hpp>

namespace convoy {
namespace {

using Items = std::vector<std::string>;

std::string joined(const Items& items, const std::string& separator) {
    std::string result;
    for (const std::string& item : items) {
        result += (result.empty() ? "" : separator) + item;
    }
    return result;
}

std::string member(const char* key, const std::string& json) { return text('"', key, "\": ", json); }
std::string member(const char* key, std::optional<double> value) { return member(key, value ? text(*value) : "null"); }

std::string json_of(const EvaluatedRun& run, const EvaluationReport& report) {
    const BoxAccuracy& found = run.accuracy;
    Items classes;
    for (const auto& [class_index, ap] : found.class_ap) {
        classes.push_back(
            text('{',
                 joined({member("class", text(class_index)),
                         member("label", net::json_string(report.labels.at(class_index))), member("ap", ap)},
                        ", "),
                 '}'));
    }
    const double dense_seconds = report.runs.at(0).seconds_per_frame;
    const Items members = {
        member("name", net::json_string(run.name)),
        member("fps", run.fps),
        member("frames_run", text(run.frames_run)),
        member("total_work_share", run.total_work_share),
        member("ms_per_frame", 1000 * run.seconds_per_frame),
        member("time_share", dense_seconds > 0 ? text(run.seconds_per_frame / dense_seconds) : "null"),
        member("ap", found.ap),
        member("ap50", found.ap50),
        member("ap75", found.ap75),
        member("ap_small", found.ap_small),
        member("ap_medium", found.ap_medium),
        member("ap_large", found.ap_large),
        member("ar1", found.ar1),
        member("ar10", found.ar10),
        member("ar100", found.ar100),
        member("ar_small", found.ar_small),
        member("ar_medium", found.ar_medium),
        member("ar_large", found.ar_large),
        member("skipping_ap", run.skipping_ap),
        member("classes", '[' + joined(classes, ", ") + ']')};
    return '{' + joined(members, ", ") + '}';
}

std::string list_of(const Items& items) {
    return items.empty() ? "[]" : "[\n    " + joined(items, ",\n    ") + "\n  ]";
}

} // namespace

std::string to_json(const EvaluationReport& report) {
    Items notes, runs, skipping;
    for (const std::string& note : report.notes) {
        notes.push_back(net::json_string(note));
    }
    for (const EvaluatedRun& run : report.runs) {
        runs.push_back(json_of(run, report));
    }
    for (const EvaluatedRun& run : report.skipping) {
        skipping.push_back(json_of(run, report));
    }
    const Items members = {member("truth", report.truth.empty() ? "null" : net::json_string(report.truth)),
                           member("frames", text(report.frames)),
                           member("judged_frames", text(report.judged_frames)),
                           member("true_boxes", text(report.true_boxes)),
                           member("notes", list_of(notes)),
                           member("runs", list_of(runs)),
                           member("skipping", list_of(skipping))};
    return "{\n  " + joined(members, ",\n  ") + "\n}\n";
}

} // namespace convoy

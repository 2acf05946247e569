#include "cli/reports.hpp"

#include "cli/console.hpp"
#include "media/io.hpp"

#include <convoy/core/error.hpp>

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

std::string dump(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

} // namespace

std::string json_line(const FrameResult& result) {
    Json line = {{"stream", result.stream}, {"frame", result.frame}, {"detections", Json::array()}};
    for (const auto& [class_index, label, score, box] : result.findings) {
        Json entry = {{"class", class_index}, {"label", label}, {"score", shortest(score)}};
        if (box) {
            entry["box"] = {shortest(box->left), shortest(box->top), shortest(box->right), shortest(box->bottom)};
        }
        line[box ? "detections" : "classes"].push_back(std::move(entry));
    }
    return dump(line, -1);
}

std::string text_lines(const FrameResult& result) {
    std::string lines = text("stream ", result.stream, ", frame ", result.frame, ":");
    lines += result.findings.empty() ? " nothing found\n" : "\n";
    for (const auto& [class_index, label, score, box] : result.findings) {
        lines += text("  ", decimal(score, 3), "  ", printable(label));
        if (box) {
            lines += text("  [", decimal(box->left, 1), ", ", decimal(box->top, 1), ", ", decimal(box->right, 1), ", ",
                          decimal(box->bottom, 1), "]");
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

void Measurement::run(Runner& runner, const Frame& frame) {
    frame.upload_to(runner);
    runner.synchronize();
    const Stopwatch clock;
    runner.run();
    runner.synchronize();
    seconds += clock.seconds();
}

void Measurement::add(const Statistics& more) {
    if (statistics.frames == 0) {
        statistics = more;
        return;
    }
    statistics.frames += more.frames;
    const double weight = static_cast<double>(more.frames) / static_cast<double>(statistics.frames);
    statistics.work_share = std::lerp(statistics.work_share, more.work_share, weight);
    for (std::size_t index = 0; index < more.layers.size(); ++index) {
        statistics.layers[index].share = std::lerp(statistics.layers[index].share, more.layers[index].share, weight);
    }
}

double Measurement::milliseconds_per_frame() const { return 1000 * seconds / static_cast<double>(statistics.frames); }

void write_stats(const Options& options, const Network& network, const Measurement& measurement) {
    Json layers = Json::array();
    for (const auto& [layer, kernel, share, seconds] : measurement.statistics.layers) {
        layers.push_back({{"name", layer.name},
                          {"op", layer.op},
                          {"kernel", kernel},
                          {"shape", layer.shape},
                          {"flops", layer.flops},
                          {"work_share", share}});
        if (options.time_layers) {
            layers.back()["ms"] = 1000 * seconds;
        }
    }
    Json rule;
    if (options.changes) {
        rule = {{"level", shortest(options.changes->level)},
                {"radius", options.changes->radius},
                {"layer_threshold", shortest(options.changes->layer_threshold)}};
    }
    const Json stats = {{"backend", network.device().name()},
                        {"device", network.device().description()},
                        {"precision", name_of(network.options().precision)},
                        {"exact", network.options().mode == Mode::exact},
                        {"width", network.model().input.width},
                        {"height", network.model().input.height},
                        {"change_rule", rule},
                        {"frames", measurement.statistics.frames},
                        {"ms_per_frame", measurement.milliseconds_per_frame()},
                        {"work_share", measurement.statistics.work_share},
                        {"layers", layers}};
    media::RecordFile file(options.stats);
    file.write(dump(stats, 2));
    file.close();
}

std::string describe(const Network& network) {
    return text(network.model().input.width, "x", network.model().input.height, ", ",
                name_of(network.options().precision), network.options().mode == Mode::exact ? ", exact" : "", ", on ",
                network.device().name());
}

} // namespace convoy::cli

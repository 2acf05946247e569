#pragma once

#include <convoy/net/detection.hpp>
#include <convoy/net/rule_choice.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

/// Each command throws on a failure: `invalid_argument` for a wrong call.
namespace convoy::cli {

/// What the command line says. An empty path means that there is no such file.
struct Options {
    std::string model;
    std::vector<std::string> inputs;
    /// What feeds each of a model's inputs after the first, by its name.
    std::map<std::string, std::string> named_inputs;
    LoadOptions load;
    /// Each changes one part of the model's own preprocessing.
    std::vector<std::function<void(InputFormat&)>> preprocessing;
    NetworkOptions network;
    std::string backend;
    std::optional<int> threads;
    RuleChoice rule;
    std::optional<std::int64_t> frames;
    std::optional<double> fps;
    std::optional<std::size_t> streams;
    bool quiet = false;
    std::string stats;

    // run
    std::string names;
    std::vector<std::string> classes;
    DetectionOptions detection;
    std::size_t top = 5;
    std::string json;
    std::string tensors;
    std::string render;
    bool show_changes = false;
    double reconnect_seconds = 60;
    double timeout_seconds = 10;
    bool latest = false;

    // compare
    std::vector<std::string> backends = {"cpu", "cuda"};
    std::optional<Precision> reference_precision;
    std::optional<double> tolerance;

    // bench
    double changed_share = 0.1;
    bool all_layers = false;
    bool network_only = false;

    // tune
    std::string profile_to_write;
    double effort = 1;

    // eval
    std::string truth;
    std::string plot;
    /// A rule for each --delta, of which `rule` is the first. Each runs at each rate; an unset one takes every frame.
    std::vector<RuleChoice> rules;
    std::vector<std::optional<double>> rates = {std::nullopt};
};

/// A failure whose messages have been given.
struct AlreadyTold : std::exception {};

void run_command(const Options& options);
void info_command(const Options& options);
void compare_command(const Options& options);
void bench_command(const Options& options);
void tune_command(const Options& options);
void eval_command(const Options& options);

/// Parses the command line and does what it says.
void dispatch(int argc, char** argv);

} // namespace convoy::cli

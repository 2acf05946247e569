#include "cli/commands.hpp"
#include "cli/output/console.hpp"

#include <convoy/backends/threads.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/frame_rate_limit.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <unistd.h>

#include <charconv>
#include <cstdlib>

namespace convoy::cli {
namespace {

constexpr std::int64_t largest_side = 32768;
constexpr std::int64_t most_radius = 4096;
constexpr std::size_t most_streams = 4096;
constexpr double most_seconds = 1e9;
constexpr std::int64_t most_frames = 1'000'000'000'000;

template <class Number> std::optional<Number> parse_number(std::string_view word, Number least, Number most) {
    Number value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const bool valid = error == std::errc{} && end == word.data() + word.size() && value >= least && value <= most;
    return valid ? std::optional(value) : std::nullopt;
}

/// The flags of one command. Numbers are parsed here, as CLI11 reads "010" as eight and lets NaN through its ranges.
struct Flags {
    CLI::App* command;

    CLI::Option* word(const std::string& name, const char* kind, const std::string& help,
                      const std::function<void(const std::string&)>& take) const {
        const auto checked = [name, take](const std::string& value) {
            require(!value.empty(), name, " is empty");
            take(value);
        };
        return command->add_option_function<std::string>(name, checked, help)->type_name(kind);
    }

    CLI::Option* text(const std::string& name, const char* kind, const std::string& help, std::string& target) const {
        return word(name, kind, help, [&target](const std::string& value) { target = value; });
    }

    template <class Number, class Target>
    void number(const std::string& name, const char* kind, const std::string& help, Target& target, Number least,
                Number most) const {
        word(name, kind, help, [=, &target](const std::string& value) {
            const std::optional<Number> parsed = parse_number(value, least, most);
            require(parsed.has_value(), name, " takes a ", std::is_integral_v<Number> ? "whole " : "", "number from ",
                    least, " to ", most, ", not '", value, "'");
            target = *parsed;
        });
    }

    template <class Value>
    void choice(const std::string& name, const std::string& help,
                const std::vector<std::pair<std::string, Value>>& choices,
                const std::function<void(Value)>& take) const {
        std::string names;
        for (const auto& [choice_name, value] : choices) {
            names += (names.empty() ? "" : ", ") + choice_name;
        }
        word(name, "NAME", help + ": " + names, [=](const std::string& given) {
            const auto found = std::ranges::find(choices, given, &std::pair<std::string, Value>::first);
            require(found != choices.end(), name, " takes one of ", names, ", not '", given, "'");
            take(found->second);
        });
    }

    void flag(const std::string& name, const std::string& help, const std::function<void()>& take) const {
        command->add_flag_callback(name, take, help);
    }
};

/// `word` is that of --delta, or empty. A contradiction is refused here, in the flags' names and before any loading.
void settle_rule(const std::string& word, RuleChoice& rule) {
    using enum RuleChoice::Base;
    const std::map<std::string, RuleChoice::Base> bases = {{"off", off}, {"lossless", lossless}, {"auto", automatic}};
    if (bases.contains(word)) {
        rule.base = bases.at(word);
    } else if (!word.empty()) {
        require(word.find_first_of("./") != std::string::npos || access(word.c_str(), F_OK) == 0,
                "--delta takes off, lossless, auto or a profile's file, not '", word, "'");
        rule.profile = word;
    }
    try {
        rule.resolved_base();
    } catch (const Error& error) {
        require(rule.audits || (!rule.keep && word != "auto"), "--no-audits contradicts --keep and --delta auto");
        fail(error.kind(),
             rule.keep ? "--keep contradicts"
                       : "--level, --radius, --layer-threshold, --refresh-period and --sweep-period contradict",
             " --delta ", word);
    }
}

void parse_size(std::string_view size, LoadOptions& load) {
    const std::size_t cross = std::min(size.find_first_of("xX"), size.size());
    const auto width = parse_number<std::int64_t>(size.substr(0, cross), 1, largest_side);
    const auto height = parse_number<std::int64_t>(size.substr(std::min(cross + 1, size.size())), 1, largest_side);
    require(width && height, "--size takes WIDTHxHEIGHT, each from 1 to ", largest_side, ", not '", size, "'");
    load.width = *width;
    load.height = *height;
}

/// A number, or a fraction such as 1/255.
std::optional<float> parse_ratio(std::string_view word) {
    constexpr float most = 1e9F;
    const std::size_t slash = word.find('/');
    const auto above = parse_number(word.substr(0, slash), -most, most);
    const auto below = slash == std::string_view::npos ? 1.F : parse_number(word.substr(slash + 1), 1 / most, most);
    return above && below ? std::optional(*above / *below) : std::nullopt;
}

/// One number for all channels, or one for each.
std::array<float, 3> parse_channels(const std::string& flag, const std::string& list, bool positive) {
    const std::vector<std::string> words = CLI::detail::split(list, ',');
    std::array<float, 3> values{};
    for (std::size_t channel = 0; channel < values.size(); ++channel) {
        const auto value =
            words.size() == 1 || words.size() == 3 ? parse_ratio(words[channel % words.size()]) : std::nullopt;
        require(value && (!positive || *value > 0), flag, " takes one number or three, with commas between",
                positive ? " and each above 0" : "", ", not '", list, "'");
        values[channel] = *value;
    }
    return values;
}

void add_preprocessing(const Flags& flags, Options& options) {
    const auto set = [&options](auto member, auto value) {
        options.preprocessing.emplace_back([=](InputFormat& format) { format.*member = value; });
    };
    flags.word("--scale", "X", "An input is (sample * scale - mean) / deviation, for samples from 0 to 255 (1/255)",
               [=](const std::string& word) {
                   const float scale = parse_ratio(word).value_or(0);
                   require(scale > 0, "--scale takes a positive number or a fraction, not '", word, "'");
                   set(&InputFormat::scale, scale);
               });
    flags.word("--mean", "X[,X,X]", "For each of the network's channels (0)",
               [=](const std::string& list) { set(&InputFormat::mean, parse_channels("--mean", list, false)); });
    flags.word("--deviation", "X[,X,X]", "For each of the network's channels (1)", [=](const std::string& list) {
        set(&InputFormat::deviation, parse_channels("--deviation", list, true));
    });
    flags.choice<ChannelOrder>("--channel-order", "The order of the colours",
                               {{"rgb", ChannelOrder::rgb}, {"bgr", ChannelOrder::bgr}},
                               [=](ChannelOrder order) { set(&InputFormat::channel_order, order); });
    flags.choice<Fit>("--fit", "How a picture comes to the network's size",
                      {{"stretch", Fit::stretch},
                       {"letterbox", Fit::letterbox},
                       {"letterbox-top-left", Fit::letterbox_top_left},
                       {"crop", Fit::crop}},
                      [=](Fit fit) { set(&InputFormat::fit, fit); });
    flags.word("--crop-fraction", "X", "How much of a picture's shorter side a crop keeps",
               [=](const std::string& word) {
                   const double fraction = parse_number(word, 0.0, 1.0).value_or(0);
                   require(fraction > 0, "--crop-fraction takes a number above 0 and up to 1, not '", word, "'");
                   set(&InputFormat::crop_fraction, fraction);
               });
    flags.choice<Resizing>("--resize", "Whose arithmetic resizes a picture",
                           {{"darknet", Resizing::darknet},
                            {"opencv", Resizing::opencv},
                            {"pillow-bilinear", Resizing::pillow_bilinear},
                            {"pillow-bicubic", Resizing::pillow_bicubic}},
                           [=](Resizing resizing) { set(&InputFormat::resizing, resizing); });
    flags.word("--fill", "SAMPLE", "The grey of a letterbox's bars", [=](const std::string& word) {
        const std::optional<float> sample = parse_number(word, 0.F, 255.F);
        require(sample.has_value(), "--fill takes a number from 0 to 255, not '", word, "'");
        set(&InputFormat::fill, *sample);
    });
}

void add_onnx_flags(const Flags& flags, Options& options) {
    using enum Decoder;
    flags.choice<Decoder>(
        "--decoder", "How to read an ONNX detector's output",
        {{"auto", automatic}, {"none", none}, {"yolov5", yolov5}, {"yolov8", yolov8}, {"yolox", yolox}},
        [&](Decoder decoder) { options.load.decoder = decoder; });
    const auto take = [&](const std::string& pair) {
        const std::size_t equals = pair.find('=');
        require(equals != std::string::npos && equals + 1 < pair.size(), "--input takes NAME=INPUT, not '", pair, "'");
        require(options.named_inputs.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second, "--input names '",
                pair.substr(0, equals), "' twice");
    };
    flags.word("--input", "NAME=INPUT", "Feeds one of a model's further inputs; may be repeated", take)
        ->trigger_on_parse();
    const auto cut = [&](const std::string& name) { options.load.end_at.push_back(name); };
    flags.word("--end-at", "TENSOR", "Ends an ONNX model at this tensor; may be repeated", cut)->trigger_on_parse();
}

Flags add_command(CLI::App& app, const char* name, const char* help, Options& options, bool needs_model = true) {
    const Flags flags{app.add_subcommand(name, help)};
    flags.text("MODEL", "", "An .onnx or a Darknet .cfg file", options.model)->required(needs_model);
    flags.text("--weights", "FILE", "Default: the .weights beside the .cfg", options.load.weights);
    flags.word("--size", "WxH",
               "The network's input size. Default: an .npy input's, the model's, or the first picture's",
               [&](const std::string& size) { parse_size(size, options.load); });
    flags.word("--precision", "TYPE", "f32 (default), tf32, f16 or bf16",
               [&](const std::string& type) { options.network.precision = parse_precision(type); });
    flags.flag("--exact", "The same bits on the CPU and on CUDA", [&] { options.network.mode = Mode::exact; });
    flags.number("--threads", "N", "CPU threads for the network. Default: CONVOY_THREADS, or one for each usable CPU",
                 options.threads, 1, most_threads);
    add_preprocessing(flags, options);
    add_onnx_flags(flags, options);
    return flags;
}

void add_backend(const Flags& flags, Options& options) {
    flags.text("--backend", "NAME", "cpu, cuda[:N], vulkan[:N] or auto. Default: CONVOY_BACKEND, or auto",
               options.backend);
}

void add_keep(const Flags& flags, Options& options, const char* help) {
    flags.word("--keep", "0.97|38dB", help, [&](const std::string& words) { options.rule.keep = parse_keep(words); });
}

void add_fps(const Flags& flags, Options& options) {
    flags.number("--fps", "N", "Take at most N frames a second of each input, by its timestamps", options.fps,
                 FrameRateLimit::least, FrameRateLimit::most);
}

/// The flags beside --delta.
void add_rule_settings(const Flags& flags, Options& options) {
    RuleChoice& rule = options.rule;
    add_keep(flags, options, "The agreement or PSNR against dense that audits hold. Implies --delta auto");
    flags.number("--level", "N",
                 "An input pixel changed when it moved by more than N of 255, whatever the light and noise", rule.level,
                 0.F, 255.F);
    flags.number<std::int64_t>("--radius", "N", "Changed pixels grow by N on each side", rule.radius, 0, most_radius);
    flags.number("--layer-threshold", "SHARE", "Each layer's threshold, as a share of the layer's RMS",
                 rule.layer_threshold, 0.F, 100.F);
    flags.number<std::int64_t>("--refresh-period", "N", "Compute one frame in N in full. 0 is never",
                               rule.refresh_period, 0, 1'000'000'000);
    flags.number<std::int64_t>("--sweep-period", "N",
                               "Bring what is under the thresholds up to date within N frames (200). 0 is never",
                               rule.sweep_period, 0, 1'000'000'000);
    flags.flag("--no-audits", "Run a profile as it is, with no checks against dense", [&] { rule.audits = false; });
    flags.flag("--no-back-off", "Stay sparse even where dense is quicker", [&] { rule.back_off = false; });
}

CLI::Option* add_streams(const Flags& flags, Options& options, std::string& delta, const char* frames_help) {
    flags.number<std::int64_t>("--frames", "N", frames_help, options.frames, 1, most_frames);
    add_fps(flags, options);
    flags.text("--delta", "RULE", "Recompute only what changed: off (default), lossless, auto, or a profile from tune",
               delta);
    add_rule_settings(flags, options);
    flags.flag("-q,--quiet", "No progress or summary", [&] { options.quiet = true; });
    return flags.command
        ->add_option("INPUT", options.inputs, "A picture, folder, clip, camera, URL, .npy, or - for Y4M on stdin")
        ->type_name("");
}

void add_detection(const Flags& flags, Options& options, const char* threshold_help) {
    flags.text("--names", "FILE", "Class names: a data.yaml, or one on each line. Default: the model's own",
               options.names);
    flags.word("--classes", "A,B", "Report only these classes, by their names or numbers",
               [&](const std::string& list) {
                   options.classes = CLI::detail::split(list, ',');
                   for (std::string& name : options.classes) {
                       CLI::detail::trim(name);
                   }
               });
    flags.number("--threshold", "SCORE", threshold_help, options.detection.threshold, 0.F, 1.F);
    flags.number("--nms", "OVERLAP", "Drop a box that overlaps a better one by more. Default: the model's own",
                 options.detection.nms, 0.F, 1.F);
}

void add_run(CLI::App& app, Options& options, std::string& delta) {
    const Flags flags = add_command(app, "run", "Run a model; every INPUT is one stream", options);
    add_backend(flags, options);
    add_streams(flags, options, delta, "Stop each stream after N frames")->required();
    flags.number<std::size_t>("--streams", "N", "Run at most N files at once (64)", options.streams, 1, most_streams);
    flags.number("--reconnect", "SECONDS", "How long to try to reopen a camera or URL that drops (60)",
                 options.reconnect_seconds, 0.0, most_seconds);
    flags.number("--timeout", "SECONDS", "The silence after which it counts as dropped (10); 0 waits for ever",
                 options.timeout_seconds, 0.0, most_seconds);
    flags.flag("--latest", "A live input skips the frames that the network is too slow for",
               [&] { options.latest = true; });
    add_detection(flags, options, "Keep boxes that score above this (0.25)");
    flags.number<std::size_t>("--top", "N", "How many of a classifier's classes to report (5)", options.top, 1,
                              1'000'000);
    flags.text("--json", "FILE|-", "JSON Lines, a line for each frame of each stream", options.json);
    flags.text("--tensors", "DIR", "The outputs as output0.npy, output1.npy, ...", options.tensors);
    flags.text("--render", "FILE|-", "A picture or a video with the boxes, or of an image-to-image output",
               options.render);
    flags.flag("--show-changes", "Tint the input pixels that counted as changed, in --render",
               [&] { options.show_changes = true; });
    flags.text("--stats", "FILE|-", "JSON: the speed, and each layer's share recomputed, path and time", options.stats);
}

void add_compare(CLI::App& app, Options& options, std::string& delta) {
    const Flags flags = add_command(app, "compare", "Compare backends, layer by layer", options);
    add_streams(flags, options, delta, "Stop after N frames")->required();
    flags.word("--backends", "A,B", "The first is the reference (cpu,cuda)",
               [&](const std::string& list) { options.backends = CLI::detail::split(list, ','); });
    flags.word("--reference-precision", "TYPE", "The first backend's precision. Default: --precision",
               [&](const std::string& type) { options.reference_precision = parse_precision(type); });
    flags.number("--tolerance", "SHARE", "The difference allowed, as a share of a layer's largest value",
                 options.tolerance, 0.0, 1e6);
}

void add_bench(CLI::App& app, Options& options, std::string& delta) {
    const Flags flags = add_command(app, "bench", "Time a model, on random weights when it has none", options);
    add_backend(flags, options);
    add_streams(flags, options, delta, "How many frames of each stream to time. Default: the whole clip, or 30");
    flags.number<std::size_t>("--streams", "N",
                              "Play N streams at once, which take the INPUTs in turn. Default: one each",
                              options.streams, 1, most_streams);
    flags.number("--changed", "SHARE", "Without INPUT, how much of each frame changes (0.1)", options.changed_share,
                 0.0, 1.0);
    flags.flag("--layers", "List every layer, and not only the slowest", [&] { options.all_layers = true; });
    flags.flag("--network-only", "Do not time the whole pipeline", [&] { options.network_only = true; });
    flags.text("--stats", "FILE|-", "JSON, as from run", options.stats);
}

void add_tune(CLI::App& app, Options& options) {
    const Flags flags = add_command(app, "tune", "Find the thresholds that save the most at an accuracy", options);
    add_backend(flags, options);
    flags.command->add_option("CLIP", options.inputs, "Any INPUT of run; the last third of each is held out")
        ->type_name("")
        ->required();
    flags.text("-o", "FILE|-", "The profile to write, for --delta", options.profile_to_write)->required();
    add_keep(flags, options, "The agreement or PSNR against dense to hold. Default: 38dB for pictures, or else 0.97");
    flags.number<std::int64_t>("--frames", "N", "Read at most N frames of each clip", options.frames, 1, most_frames);
    add_fps(flags, options);
    flags.number("--effort", "X", "Search X times as long, and on X times as many frames (1)", options.effort, 0.01,
                 1000.0);
    flags.flag("-q,--quiet", "No progress", [&] { options.quiet = true; });
}

void add_eval(CLI::App& app, Options& options, std::vector<std::string>& deltas) {
    const Flags flags = add_command(app, "eval", "Measure a detector's mAP and work, beside the dense run's", options);
    add_backend(flags, options);
    flags.command->add_option("INPUT", options.inputs, "Any INPUT of run")->type_name("")->required();
    flags.text("--truth", "FILE", "COCO JSON or MOT text. Default: the dense run's boxes over 0.4", options.truth);
    flags.number<std::int64_t>("--frames", "N", "Read at most N frames of the input", options.frames, 1, most_frames);
    flags.word("--fps", "N,N", "Run each rule at each of these frames a second; all takes every frame",
               [&](const std::string& list) {
                   options.rates.clear();
                   for (std::string word : CLI::detail::split(list, ',')) {
                       CLI::detail::trim(word);
                       const auto rate = parse_number(word, FrameRateLimit::least, FrameRateLimit::most);
                       require(rate || word == "all", "--fps takes all or numbers from ", FrameRateLimit::least, " to ",
                               FrameRateLimit::most, ", with commas between, not '", list, "'");
                       options.rates.push_back(rate);
                   }
               });
    flags
        .word("--delta", "RULE", "off (default), lossless, auto, or a profile from tune; may be repeated",
              [&](const std::string& word) { deltas.push_back(word); })
        ->trigger_on_parse();
    add_rule_settings(flags, options);
    flags.word("--reference-precision", "TYPE", "The dense run's precision (f32)",
               [&](const std::string& type) { options.reference_precision = parse_precision(type); });
    add_detection(flags, options, "Keep boxes that score above this (0.001)");
    flags.text("--json", "FILE|-", "All of COCO's measures for each run, and each class's AP", options.json);
    flags.text("--plot", "FILE.svg|-", "AP against work, beside frame skipping", options.plot);
    flags.flag("-q,--quiet", "No progress", [&] { options.quiet = true; });
}

/// Makes the count the default of every device that the command opens. Unlike the library, the command heeds
/// OMP_NUM_THREADS, which here only the user can have set.
void settle_threads(std::optional<int> threads) {
    const char* openmp = std::getenv("OMP_NUM_THREADS");
    if (!threads && openmp != nullptr && std::getenv("CONVOY_THREADS") == nullptr) {
        const std::string list = openmp;
        threads = parse_number(list.substr(0, list.find(',')), 1, most_threads);
    }
    if (threads) {
        setenv("CONVOY_THREADS", std::to_string(*threads).c_str(), 1);
    }
}

} // namespace

void dispatch(int argc, char** argv) {
    Options options;
    std::string delta;
    std::vector<std::string> deltas; // Those of eval.
    CLI::App app("Runs convolutional networks on pictures and video, recomputing only what changed.", "convoy");
    app.set_version_flag("--version", "convoy " CONVOY_VERSION);
    app.require_subcommand(1);
    add_run(app, options, delta);
    add_backend(add_command(app, "info", "List the backends, and a model's layers", options, false), options);
    add_compare(app, options, delta);
    add_bench(app, options, delta);
    add_tune(app, options);
    add_eval(app, options, deltas);

    const std::string name = argc > 1 ? argv[1] : "";
    const std::map<std::string, void (*)(const Options&)> commands = {
        {"run", run_command},     {"info", info_command}, {"compare", compare_command},
        {"bench", bench_command}, {"tune", tune_command}, {"eval", eval_command}};
    require(name.starts_with('-') || commands.contains(name), name.empty() ? "no command" : "unknown command ", name,
            "; the commands are run, info, compare, bench, tune and eval (see convoy --help)");
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        std::ostringstream answer;
        app.exit(request, answer);
        print(answer.str());
        return;
    } catch (const CLI::ParseError& error) {
        fail(ErrorKind::invalid_argument, error.what(), " (see convoy ", commands.contains(name) ? name + " " : "",
             "--help)");
    }
    for (const std::string& word : deltas.empty() ? std::vector{delta} : deltas) {
        settle_rule(word, options.rules.emplace_back(options.rule));
    }
    options.rule = options.rules.front();
    settle_threads(options.threads);
    commands.at(app.get_subcommands().front()->get_name())(options);
}

} // namespace convoy::cli

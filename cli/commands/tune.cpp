#include "cli/model.hpp"
#include "cli/output/console.hpp"
#include "cli/output/output_guard.hpp"
#include "cli/output/reports.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/tuning.hpp>

#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace convoy::cli {
namespace {

constexpr std::int64_t most_bytes_held = std::int64_t{2} << 30;

/// So that minutes of work do not end in a file that cannot be written.
void require_writable(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
        fail(ErrorKind::bad_file, "cannot write ", path, ": it is a folder");
    }
    const fs::path folder = fs::weakly_canonical(fs::absolute(path), error).parent_path() / ".";
    if ((fs::exists(status) && access(path.c_str(), W_OK) != 0) ||
        (!fs::is_other(status) && access(folder.c_str(), W_OK) != 0)) {
        video::fail_on_file("write", path);
    }
}

class ClipReader {
public:
    explicit ClipReader(const Model& model) : loaders_(model) {}

    /// The reader must outlive the clip.
    Clip read(Input& input, const std::string& name, std::int64_t most_frames, std::int64_t most_bytes) {
        Clip clip;
        for (std::int64_t bytes = 0;
             std::ssize(clip) < least_frames_to_tune || (std::ssize(clip) < most_frames && bytes < most_bytes);) {
            std::optional<Frame> frame = input.next();
            if (!frame) {
                break;
            }
            bytes += frame->bytes();
            clip.emplace_back([this, held = std::move(*frame)](Runner& runner) { loaders_.load(held, runner); });
        }
        if (std::ssize(clip) < least_frames_to_tune) {
            fail(ErrorKind::bad_file, name, ": gives ", counted(std::ssize(clip), "frame"),
                 ", and tuning needs at least ", least_frames_to_tune);
        }
        if (!input.info().warning.empty()) {
            tell(input.info().warning);
        }
        input.close();
        return clip;
    }

private:
    RunnerLoaders loaders_;
};

std::string report(const Options& options, const Network& network, const Tuning& tuning) {
    std::vector<Row> rows = {{"clip", "", "frames", "work", "time", "against dense"}};
    for (std::size_t clip = 0; clip < options.inputs.size(); ++clip) {
        for (const bool held_out : {false, true}) {
            const auto& [frames, agreement, work_share, time_share] = (held_out ? tuning.held_out : tuning.tuned)[clip];
            rows.push_back({held_out ? "" : options.inputs[clip], held_out ? "held out" : "tuned on", text(frames),
                            percent(work_share), time_share ? percent(*time_share) : "", to_string(agreement)});
        }
    }
    const ChangeRule& rule = tuning.profile.rule;
    std::string thresholds;
    if (!rule.layer_thresholds.empty()) {
        const auto by_threshold = [](const auto& entry) { return entry.second; };
        const auto [least, most] = std::ranges::minmax_element(rule.layer_thresholds, {}, by_threshold);
        thresholds = text(", and ", counted(std::ssize(rule.layer_thresholds), "layer threshold"), " from ",
                          least->second, " to ", most->second);
    }
    return text(printable(options.model), ", ", describe(network), ", keeping ", to_string(tuning.profile.keep), "\n\n",
                table("llrrrl", rows), "\nLevel ", rule.level, ", radius ", rule.radius, thresholds,
                rule.refresh_period > 0 ? text("; one frame in ", rule.refresh_period, " runs dense") : "",
                ".\nWith one threshold for all layers, the frames tuned on take ", percent(tuning.uniform_work_share),
                " of the work.\n");
}

} // namespace

void tune_command(const Options& options) {
    require(options.frames.value_or(least_frames_to_tune) >= least_frames_to_tune, "--frames is under ",
            least_frames_to_tune, ", the fewest that can be tuned on");
    const std::shared_ptr<Device> device = open_backend(options.backend);
    std::vector<Input> inputs = open_inputs(options);
    const Network network = load_network_for(device, options, inputs, MissingWeights::refuse);
    const bool prints_profile = options.profile_to_write == "-";
    OutputGuard(options, network.model(), inputs)
        .check("-o", prints_profile ? "/dev/stdout" : options.profile_to_write);
    if (!prints_profile) {
        require_writable(options.profile_to_write);
    }

    TuningOptions settings{.keep = options.rule.keep, .effort = options.effort};
    ClipReader reader(network.model());
    std::vector<Clip> clips;
    for (Input& input : inputs) {
        clips.push_back(reader.read(input, options.inputs[clips.size()],
                                    frames_to_tune(network, settings) / std::ssize(inputs),
                                    most_bytes_held / std::ssize(inputs)));
    }
    const Tuning tuning = [&] {
        ProgressBar progress(0, !options.quiet);
        settings.progress = [&](double share) {
            video::stop_if_asked();
            progress.show(share);
        };
        return tune(network, clips, settings);
    }();

    if (prints_profile) {
        print(to_json(tuning.profile));
    } else {
        save_profile(tuning.profile, options.profile_to_write);
        print(report(options, network, tuning));
    }
    for (std::size_t clip = 0; clip < clips.size(); ++clip) {
        if (const Agreement& found = tuning.held_out[clip].agreement; !found.holds(tuning.profile.keep)) {
            tell(text("the frames held out of ", options.inputs[clip], " got only ", to_string(found),
                      "; tune on more frames, or leave it to the audits to tighten the profile"));
        }
    }
}

} // namespace convoy::cli

#pragma once

#include "cli/input/input.hpp"

#include <convoy/net/agreement.hpp>

namespace convoy::cli {

/// An object in the source's pixels, or one of a classifier's best classes.
struct Finding {
    std::int64_t class_index = 0;
    std::string label;
    float score = 0;
    std::optional<Detection> object;
};

struct FrameResult {
    std::size_t stream = 0;
    std::int64_t frame = 0;
    std::vector<Finding> findings;
    std::int64_t width = 0, height = 0; ///< Of the source.
};

/// What the network made of one frame.
struct Outcome {
    FrameResult result;
    /// How the frame's source fills the network's input.
    InputFormat format;
    /// These hold as much as was asked for.
    Frame frame;
    std::vector<HostTensor> outputs;
    HostTensor changed;
};

/// Each ends in a line feed. In JSON, bytes that are not UTF-8 become U+FFFD.
std::string json_line(const FrameResult& result);
std::string text_lines(const FrameResult& result);
/// For a model that finds neither boxes nor classes: each output's shape and range.
std::string text_lines(const FrameResult& result, const std::vector<Port>& ports,
                       const std::vector<HostTensor>& outputs);

/// What a runner did.
struct Measurement {
    /// Of the network alone.
    double seconds = 0;
    /// In that time, over all streams. A run may have had more.
    std::int64_t frames = 0;
    std::int64_t runs = 0;
    /// What `convoy bench` finds around the network: making the frames its input, and making objects of a detector's
    /// decoded boxes.
    std::optional<double> loading_seconds, suppression_seconds;
    std::optional<double> median_seconds; ///< Of a run, from `convoy bench` too.
    std::optional<double> pipeline_frames_per_second;
    Statistics statistics;
    bool has_layer_times = false;

    /// A run of so many streams. Its time includes a detector's decoding, which replaces the model's last layers.
    void add_run(double run_seconds, std::int64_t streams);
    double milliseconds_per_frame() const { return 1000 * seconds / static_cast<double>(frames); }
    double milliseconds_per_run() const { return 1000 * seconds / static_cast<double>(runs); }
};

/// What `convoy bench` holds a sparse run against.
struct Baseline {
    Measurement dense;
    Agreement agreement;
};

/// Writes what --stats holds.
void write_stats(const Options& options, const Runner& runner, const Measurement& measurement,
                 const std::optional<Baseline>& baseline = {});

/// Such as "768x576, f16, exact, on cuda".
std::string describe(const Network& network);
/// Such as "9 audits found 38.6 dB (keeping 38 dB)".
std::string describe(const Audits& audits);
/// Points a float32 run to float16, on a device with tensor cores. Otherwise empty.
std::string suggest_precision(const Network& network);
/// Such as "backed off to dense for 80 of 100 frames, because ...". Empty if no stream did.
std::string describe_back_off(const Statistics& statistics);

} // namespace convoy::cli

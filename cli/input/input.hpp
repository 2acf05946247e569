#pragma once

#include "cli/commands.hpp"
#include "cli/input/named_input.hpp"
#include "video/timeline.hpp"

#include <convoy/net/frame_rate_limit.hpp>
#include <convoy/net/npy.hpp>

#include <exception>
#include <span>

namespace convoy::cli {

/// What becomes of an input that cannot be opened, or does not fit the model.
enum class BadInputs { refuse, fail_when_read };

/// One INPUT of the command line. The options must outlive it.
class Input {
public:
    Input(std::string name, const Options& options, BadInputs bad = BadInputs::refuse,
          video::Opening opening = video::Opening::now);

    const video::SourceInfo& info() const { return pictures_ ? pictures_->info() : info_; }
    /// Zero when unknown. It may be an estimate.
    std::int64_t expected_frames() const;
    bool has_one_frame() const { return info().still || most_frames_ == 1; }

    /// Gives the network the size of an .npy file, unless it has one.
    void suggest_size(LoadOptions& load) const;
    /// Offers the first picture's size, for a model that leaves its own open. False when it has no picture.
    bool offer_picture_size(LoadOptions& load);
    /// The sizes of its first picture and of a few more from a folder. A live or unopened input shows none.
    std::vector<std::pair<int, int>> sample_sizes();
    /// Checks it against the model, and opens what the options name for the model's other inputs.
    void connect(const Model& model);
    const std::vector<NamedInput>& others() const { return others_; }
    /// In place of --frames.
    void limit(std::optional<std::int64_t> most_frames) { most_frames_ = most_frames; }
    /// Makes a file give `count` frames from its frame `first` on, starting over at its end.
    void loop(std::int64_t first, std::int64_t count);

    /// The next frame that --fps takes. Unset after the last. An input with no frames at all is an error.
    std::optional<Frame> next();
    /// Lets go of its files and programs. What `info` says stays.
    void close();

private:
    void open();
    void attempt(const std::function<void()>& action);
    Content read();
    std::optional<Frame> read_frame();
    double rate_taken() const;

    std::string name_;
    const Options* options_;
    BadInputs bad_;
    video::Opening opening_;
    std::exception_ptr failure_;
    std::optional<std::int64_t> most_frames_;
    bool loops_ = false;
    std::int64_t frames_read_ = 0;
    std::int64_t frames_taken_ = 0;
    video::Timeline timeline_;
    std::optional<FrameRateLimit> rate_limit_;
    std::unique_ptr<video::Source> pictures_;
    Content read_ahead_;
    std::vector<NamedInput> others_;
    std::optional<NpyReader> tensors_;
    Shape tensors_shape_; ///< Empty unless it is an .npy file, open or not.
    video::SourceInfo info_;
};

/// Clips after the first `most_open` hold no file and no program until they are read.
std::vector<Input> open_inputs(const Options& options, BadInputs bad = BadInputs::refuse,
                               std::size_t most_open = SIZE_MAX);

/// Whether the fault lies with one input, so that the others can go on.
bool is_input_failure(const std::exception_ptr& failure);

} // namespace convoy::cli

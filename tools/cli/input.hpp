#pragma once

#include "cli/commands.hpp"
#include "cli/named_input.hpp"

#include <convoy/net/npy.hpp>

#include <span>

namespace convoy::cli {

struct Frame {
    HostTensor tensor;
    Layout layout = Layout::nchw;
    /// What the tensor was made of. Unset for an .npy file.
    std::optional<media::Picture> picture;
    /// For the model's inputs after the first.
    std::vector<Upload> others;

    void upload_to(Runner& runner) const;
    std::vector<HostTensor> infer(Runner& runner) const;
};

/// One INPUT of the command line.
class Input {
public:
    /// `most_frames` ends it early.
    Input(std::string name, std::optional<std::int64_t> most_frames);

    const media::SourceInfo& info() const { return pictures_ ? pictures_->info() : tensor_info_; }
    /// Zero when unknown. It may be an estimate.
    std::int64_t expected_frames() const;
    bool has_one_frame() const { return info().still || most_frames_ == 1; }
    std::int64_t frames_read() const { return frames_read_; }

    /// Gives the network the size of an .npy file, unless it has one.
    void suggest_size(LoadOptions& load) const;
    /// Offers the first picture's size, for a model that leaves its own open.
    void offer_picture_size(LoadOptions& load);
    /// Throws if it does not fit the model, and opens what the options name for the model's other inputs.
    void connect(const Model& model, const Options& options);
    const std::vector<NamedInput>& others() const { return others_; }

    /// Unset after the last. An input with no frames at all is an error.
    std::optional<Frame> next(const InputFormat& format);

private:
    std::string name_;
    std::optional<std::int64_t> most_frames_;
    std::int64_t frames_read_ = 0;
    std::unique_ptr<media::Source> pictures_;
    std::optional<media::Picture> read_ahead_;
    std::vector<NamedInput> others_;
    std::optional<NpyReader> tensors_;
    media::SourceInfo tensor_info_;
};

std::vector<Input> open_inputs(const Options& options);

enum class MissingWeights { refuse, draw_at_random };

/// The model, at the size that the options or the inputs give it.
Model load_model_for(const Options& options, std::span<Input> inputs, MissingWeights missing);
bool has_weights(const Options& options);

} // namespace convoy::cli

#include "cli/input.hpp"

#include "media/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <unistd.h>

#include <algorithm>

namespace convoy::cli {

Input::Input(std::string name, std::optional<std::int64_t> most_frames)
    : name_(std::move(name)), most_frames_(most_frames) {
    if (media::extension_of(name_) != ".npy") {
        pictures_ = media::open_source(name_);
        return;
    }
    const Shape& shape = tensors_.emplace(name_).shape();
    if (shape.size() != 4 || element_count(shape) == 0) {
        fail(ErrorKind::bad_file, name_, ": its shape is ", to_string(shape), ", and an input is [frames, C, H, W]");
    }
    tensor_info_ = {.frames = shape[0], .still = shape[0] == 1};
}

std::int64_t Input::expected_frames() const {
    const std::int64_t all = info().frames;
    return all == 0 ? most_frames_.value_or(0) : std::min(all, most_frames_.value_or(all));
}

void Input::suggest_size(LoadOptions& load) const {
    if (tensors_ && load.width == 0) {
        load.height = tensors_->shape()[2];
        load.width = tensors_->shape()[3];
    }
}

void Input::check(const InputFormat& format) const {
    if (tensors_) {
        const Shape& shape = tensors_->shape();
        if (shape != Shape{shape[0], format.channels, format.height, format.width}) {
            fail(ErrorKind::bad_file, name_, ": its shape is ", to_string(shape), ", and the network takes [frames, ",
                 format.channels, ", ", format.height, ", ", format.width, "]");
        }
    }
}

std::optional<Frame> Input::next(const InputFormat& format) {
    media::stop_if_asked();
    if (frames_read_ == most_frames_) {
        return std::nullopt;
    }
    Frame frame;
    if (tensors_) {
        frame.tensor = tensors_->next();
    } else if ((frame.picture = pictures_->next())) {
        frame.tensor = preprocess({frame.picture->rgb.data(), frame.picture->width, frame.picture->height}, format);
        frame.layout = Layout::nhwc;
    }
    if (!frame.tensor) {
        if (frames_read_ == 0) {
            fail(ErrorKind::bad_file, name_ == "-" ? "standard input" : name_, ": the clip has no frames");
        }
        return std::nullopt;
    }
    ++frames_read_;
    return frame;
}

std::vector<Input> open_inputs(const Options& options) {
    require(std::count(options.inputs.begin(), options.inputs.end(), "-") <= 1, "standard input can be only one INPUT");
    std::vector<Input> inputs;
    for (const std::string& name : options.inputs) {
        require(!name.empty(), "an INPUT is empty");
        inputs.emplace_back(name, options.frames);
    }
    return inputs;
}

bool has_weights(const Options& options) {
    return !options.load.weights.empty() || access(default_weights_path(options.model).c_str(), F_OK) == 0;
}

Model load_model_for(const Options& options, std::span<const Input> inputs, MissingWeights missing) {
    LoadOptions load = options.load;
    for (const Input& input : inputs) {
        input.suggest_size(load);
    }
    if (missing == MissingWeights::draw_at_random && !has_weights(options)) {
        load.random_weights_seed = 1;
    }
    Model model = load_model(options.model, load);
    for (const Input& input : inputs) {
        input.check(model.input);
    }
    return model;
}

} // namespace convoy::cli

#include "cli/input.hpp"

#include "media/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <unistd.h>

#include <algorithm>

namespace convoy::cli {
namespace {

bool is_onnx(const Options& options) { return media::extension_of(options.model) == ".onnx"; }

/// A network that halves its maps and joins them again takes only multiples of its largest stride.
Model load_at_a_size_that_fits(const std::string& path, LoadOptions load) {
    constexpr std::int64_t usual_stride = 32;
    try {
        return load_model(path, load);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::bad_file ||
            (load.open_width % usual_stride == 0 && load.open_height % usual_stride == 0)) {
            throw;
        }
    }
    for (std::int64_t* side : {&load.open_width, &load.open_height}) {
        *side = (*side + usual_stride - 1) / usual_stride * usual_stride;
    }
    return load_model(path, load);
}

} // namespace

void Frame::upload_to(Runner& runner) const {
    runner.upload(tensor, layout);
    for (std::size_t index = 0; index < others.size(); ++index) {
        runner.upload(others[index].tensor, others[index].layout, index + 1);
    }
}

std::vector<HostTensor> Frame::infer(Runner& runner) const {
    upload_to(runner);
    runner.run();
    return runner.outputs();
}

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

void Input::offer_picture_size(LoadOptions& load) {
    if (pictures_ && (read_ahead_ = pictures_->next())) {
        load.open_width = read_ahead_->width;
        load.open_height = read_ahead_->height;
    }
}

void Input::connect(const Model& model, const Options& options) {
    const InputFormat& format = model.input;
    if (format.width == 0) {
        fail(ErrorKind::unsupported, options.model, ": its first input is not an image, [N, C, H, W]");
    }
    others_ = open_named_inputs(model, options);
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
    } else if ((frame.picture = read_ahead_ ? std::exchange(read_ahead_, {}) : pictures_->next())) {
        frame.tensor = preprocess({frame.picture->rgb.data(), frame.picture->width, frame.picture->height}, format);
        frame.layout = Layout::nhwc;
    }
    if (!frame.tensor) {
        if (frames_read_ == 0) {
            fail(ErrorKind::bad_file, name_ == "-" ? "standard input" : name_, ": the clip has no frames");
        }
        return std::nullopt;
    }
    for (NamedInput& other : others_) {
        frame.others.push_back(other.next());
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
    return is_onnx(options) || !options.load.weights.empty() ||
           access(default_weights_path(options.model).c_str(), F_OK) == 0;
}

Model load_model_for(const Options& options, std::span<Input> inputs, MissingWeights missing) {
    LoadOptions load = options.load;
    for (const Input& input : inputs) {
        input.suggest_size(load);
    }
    if (missing == MissingWeights::draw_at_random && !has_weights(options)) {
        load.random_weights_seed = 1;
    }
    if (is_onnx(options) && load.width == 0 && !inputs.empty()) {
        inputs.front().offer_picture_size(load);
    }
    suggest_named_shapes(options, load);
    Model model = load_at_a_size_that_fits(options.model, load);
    for (const auto& change : options.preprocessing) {
        change(model.input);
    }
    for (Input& input : inputs) {
        input.connect(model, options);
    }
    return model;
}

} // namespace convoy::cli

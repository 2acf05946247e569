#include "cli/input/input.hpp"

#include "cli/output/console.hpp"
#include "video/formats.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cli {
namespace {

bool goes_by_time(const Options& options) {
    return options.fps ||
           std::ranges::any_of(options.rates, [](std::optional<double> rate) { return rate.has_value(); });
}

} // namespace

bool is_input_failure(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const Error& error) {
        return error.kind() == ErrorKind::bad_file || error.kind() == ErrorKind::unavailable;
    } catch (...) {
        return false;
    }
}

Input::Input(std::string name, const Options& options, BadInputs bad, video::Opening opening)
    : name_(std::move(name)), options_(&options), bad_(bad), opening_(opening), most_frames_(options.frames),
      rate_limit_(options.fps) {
    attempt([&] { open(); });
    if (opening == video::Opening::when_read) {
        tensors_.reset();
    }
}

void Input::attempt(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error&) {
        failure_ = std::current_exception();
        if (bad_ == BadInputs::refuse || !is_input_failure(failure_)) {
            throw;
        }
        close();
    }
}

void Input::open() {
    if (video::extension_of(name_) != ".npy") {
        pictures_ = video::open_source(name_, {options_->reconnect_seconds, options_->timeout_seconds, tell}, opening_,
                                       goes_by_time(*options_) ? video::Timestamps::read : video::Timestamps::ignore);
        return;
    }
    const Shape& shape = tensors_.emplace(name_).shape();
    if (shape.size() != 4 || element_count(shape) == 0) {
        fail(ErrorKind::bad_file, name_, ": its shape is ", to_string(shape), ", and an input is [frames, C, H, W]");
    }
    if (!tensors_shape_.empty() && shape != tensors_shape_) {
        fail(ErrorKind::bad_file, name_, ": its shape has changed since it was first opened");
    }
    tensors_shape_ = shape;
    info_ = {.frames = shape[0], .still = shape[0] == 1};
}

void Input::close() {
    info_ = info();
    pictures_.reset();
    tensors_.reset();
    others_.clear();
}

double Input::rate_taken() const { return std::min(info().frame_rate, options_->fps.value_or(HUGE_VAL)); }

std::int64_t Input::expected_frames() const {
    const std::int64_t all = std::llround(std::ceil(double(info().frames) * (rate_taken() / info().frame_rate)));
    return all == 0 ? most_frames_.value_or(0) : std::min(all, most_frames_.value_or(all));
}

void Input::suggest_size(LoadOptions& load) const {
    if (!tensors_shape_.empty() && load.width == 0) {
        load.height = tensors_shape_[2];
        load.width = tensors_shape_[3];
    }
}

bool Input::offer_picture_size(LoadOptions& load) {
    if (pictures_ && !read_ahead_ && !failure_) {
        attempt([&] { read_ahead_ = read(); });
    }
    if (read_ahead_) {
        load.open_width = read_ahead_.picture->width;
        load.open_height = read_ahead_.picture->height;
    }
    return bool(read_ahead_);
}

std::vector<std::pair<int, int>> Input::sample_sizes() {
    LoadOptions first;
    if (info().live || opening_ == video::Opening::when_read || !offer_picture_size(first)) {
        return {};
    }
    std::vector sizes = {std::pair<int, int>(first.open_width, first.open_height)};
    constexpr std::size_t most_samples = 8;
    const std::vector<std::string>& files = info().files;
    for (std::size_t index = 1; index < files.size(); index += 1 + files.size() / most_samples) {
        try {
            const video::Picture picture = video::read_picture(files[index]);
            sizes.emplace_back(picture.width, picture.height);
        } catch (const Error&) {
            // A bad file is reported when its turn comes.
        }
    }
    return sizes;
}

void Input::connect(const Model& model) {
    const InputFormat& format = model.input;
    if (format.width == 0) {
        fail(ErrorKind::unsupported, options_->model, ": its first input is not an image, [N, C, H, W]");
    }
    if (const std::int64_t batch = model.graph.shape(model.graph.inputs()[0].value)[0]; batch != 1) {
        fail(ErrorKind::unsupported, options_->model, ": its batch is fixed at ", batch,
             ", and a stream has one frame at a time; export it with a batch of 1 or an open one");
    }
    others_ = open_named_inputs(model, *options_);
    if (opening_ == video::Opening::when_read) {
        std::ranges::for_each(others_, &NamedInput::rewind);
    }
    attempt([&] {
        if (!tensors_shape_.empty() &&
            tensors_shape_ != Shape{info_.frames, format.channels, format.height, format.width}) {
            fail(ErrorKind::bad_file, name_, ": its shape is ", to_string(tensors_shape_),
                 ", and the network takes [frames, ", format.channels, ", ", format.height, ", ", format.width, "]");
        }
    });
}

void Input::loop(std::int64_t first, std::int64_t count) {
    loops_ = true;
    most_frames_.reset();
    for (std::int64_t skipped = 0; skipped < first; ++skipped) {
        next();
    }
    frames_taken_ = 0;
    most_frames_ = count;
}

Content Input::read() {
    if (read_ahead_) {
        return std::exchange(read_ahead_, {});
    }
    if (!tensors_ && !pictures_) {
        open();
    }
    return tensors_ ? Content{.tensor = tensors_->next()} : next_picture(*pictures_);
}

std::optional<Frame> Input::next() {
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    if (frames_taken_ == most_frames_) {
        return std::nullopt;
    }
    while (std::optional<Frame> frame = read_frame()) {
        if (!rate_limit_ || rate_limit_->takes(frame->time)) {
            ++frames_taken_;
            return frame;
        }
    }
    return std::nullopt;
}

std::optional<Frame> Input::read_frame() {
    video::stop_if_asked();
    Content first = read();
    if (!first && loops_) {
        open();
        std::ranges::for_each(others_, &NamedInput::rewind);
        first = read();
    }
    if (!first) {
        if (frames_read_ == 0) {
            fail(ErrorKind::bad_file, name_ == "-" ? "standard input" : name_, ": the clip has no frames");
        }
        return std::nullopt;
    }
    const double time = timeline_.advance(first.picture ? first.picture->timestamp : std::nullopt, info().frame_rate);
    Frame frame{{std::move(first)}, frames_read_++, time, rate_taken()};
    for (NamedInput& other : others_) {
        frame.inputs.push_back(other.next());
    }
    return frame;
}

std::vector<Input> open_inputs(const Options& options, BadInputs bad, std::size_t most_open) {
    require(std::count(options.inputs.begin(), options.inputs.end(), "-") <= 1, "standard input can be only one INPUT");
    std::vector<Input> inputs;
    for (const std::string& name : options.inputs) {
        require(!name.empty(), "an INPUT is empty");
        inputs.emplace_back(name, options, bad,
                            inputs.size() < most_open ? video::Opening::now : video::Opening::when_read);
        const video::SourceInfo& info = inputs.back().info();
        if (goes_by_time(options) && info.frames > 1 && (!info.files.empty() || video::extension_of(name) == ".npy")) {
            tell(text(name, " has no timestamps, so --fps counts it as ", info.frame_rate, " frames a second"));
        }
    }
    return inputs;
}

} // namespace convoy::cli

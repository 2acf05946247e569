#include "cli/input/frame.hpp"

namespace convoy::cli {

namespace {

template <class Action> void with_view(const video::RawPicture& picture, const Action& action) {
    if (picture.yuv) {
        action(YuvView{
            picture.width, picture.height, {picture.plane(0)}, {picture.plane(1)}, {picture.plane(2)}, *picture.yuv});
    } else {
        action(RgbView{picture.samples.data(), picture.width, picture.height});
    }
}

} // namespace

std::int64_t Frame::bytes() const {
    std::int64_t sum = 0;
    for (const Content& content : inputs) {
        sum += content.bytes();
    }
    return sum;
}

FrameLoader::FrameLoader(const Model& model) {
    // Pictures for further inputs are preprocessed as the first input's are.
    for (const Port& port : model.graph.inputs()) {
        InputFormat format = model.input;
        if (const Shape& shape = model.graph.shape(port.value); shape.size() == 4) {
            format.channels = shape[1];
            format.height = shape[2];
            format.width = shape[3];
        }
        preprocessors_.emplace_back(format);
    }
}

void FrameLoader::load_picture(std::size_t input, const video::RawPicture& picture, Stream& queue,
                               const Tensor& target) {
    with_view(picture, [&](const auto& view) { preprocessors_[input].enqueue(queue, view, target); });
}

void FrameLoader::load(const Frame& frame, Stream& queue, std::span<const Tensor> targets) {
    for (std::size_t input = 0; input < frame.inputs.size(); ++input) {
        const auto& [picture, tensor] = frame.inputs[input];
        picture ? load_picture(input, *picture, queue, targets[input]) : queue.write(targets[input], tensor);
    }
}

void FrameLoader::load(const Frame& frame, Runner& runner, std::size_t stream) {
    RunnerStream target = runner.stream(stream);
    for (std::size_t input = 0; input < frame.inputs.size(); ++input) {
        if (const auto& [picture, tensor] = frame.inputs[input]; picture && input == 0) {
            with_view(*picture, [&](const auto& view) { target.write_picture(view); });
        } else if (picture) {
            load_picture(input, *picture, runner.queue(), target.input_tensor(input));
            target.mark_written(input);
        } else {
            target.upload(tensor, Layout::nchw, input);
        }
    }
}

} // namespace convoy::cli

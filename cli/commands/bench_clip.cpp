#include "cli/commands/bench_clip.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <random>

namespace convoy::cli {
namespace {

/// From three planes of values up to the format's range.
std::shared_ptr<const video::RawPicture> picture_of(const HostTensor& planes, const InputFormat& format) {
    video::Picture picture(static_cast<int>(format.width), static_cast<int>(format.height));
    const std::span<const float> values = planes.floats();
    const float gain = 255 / format.range();
    for (std::size_t at = 0; at < values.size(); ++at) {
        picture.rgb[at] = static_cast<std::uint8_t>(values[at % 3 * (values.size() / 3) + at / 3] * gain);
    }
    return std::make_shared<const video::RawPicture>(std::move(picture));
}

} // namespace

BenchClip BenchClip::of_noise(const Model& model, double share) {
    const InputFormat& format = model.input;
    require(format.width > 0, "the model's first input is not an image, [N, C, H, W]");
    Frame frame;
    for (const Port& port : model.graph.inputs()) {
        frame.inputs.push_back({.tensor = HostTensor(DType::float32, model.graph.shape(port.value))});
    }
    std::mt19937 random(1);
    std::uniform_real_distribution<float> noise(0, format.range());
    const HostTensor first = frame.inputs[0].tensor;
    std::ranges::generate(first.floats(), [&] { return noise(random); });
    std::vector<float> values(first.floats().begin(), first.floats().end());

    const std::int64_t rows = std::lround(static_cast<double>(format.height) * std::sqrt(share));
    const std::int64_t columns = std::lround(static_cast<double>(format.width) * std::sqrt(share));
    for (std::int64_t plane = 0; plane < std::ssize(values); plane += format.height * format.width) {
        for (std::int64_t row = 0; row < rows; ++row) {
            const std::int64_t pixel = ((format.height - rows) / 2 + row) * format.width + (format.width - columns) / 2;
            std::generate_n(values.begin() + plane + pixel, columns, [&] { return noise(random); });
        }
    }
    BenchClip clip;
    clip.frames_ = {frame, frame};
    clip.frames_[1].inputs[0].tensor = HostTensor(first.shape(), std::move(values));
    const Placement place = place_picture(format, format.width, format.height);
    if (first.shape()[0] == 1 && format.channels == 3 && place.width == format.width && place.height == format.height) {
        for (Frame& each : clip.frames_) {
            each.inputs[0] = {picture_of(each.inputs[0].tensor, format)};
        }
    }
    return clip;
}

BenchClip BenchClip::read(Input& input, std::int64_t clips) {
    const std::int64_t most_bytes = (std::int64_t{1} << 30) / clips;
    BenchClip clip;
    std::int64_t bytes = 0;
    while (std::optional<Frame> frame = input.next()) {
        if (bytes >= most_bytes) {
            clip.is_cut_ = true;
            break;
        }
        bytes += frame->bytes();
        clip.frames_.push_back(std::move(*frame));
    }
    return clip;
}

const Frame& BenchClip::at(std::int64_t step) const {
    const std::int64_t period = std::max<std::int64_t>(2 * size() - 2, 1);
    return frames_[std::min(step % period, period - step % period)];
}

std::vector<Part> deal(std::span<const BenchClip> clips, std::span<const std::size_t> turns, std::size_t streams) {
    std::vector<Part> parts;
    std::vector<std::int64_t> players(clips.size());
    for (std::size_t stream = 0; stream < streams; ++stream) {
        const std::size_t clip = turns[stream % turns.size()];
        parts.push_back({clip, players[clip]++});
    }
    for (auto& [clip, start] : parts) {
        start = start * clips[clip].size() / players[clip];
    }
    return parts;
}

} // namespace convoy::cli

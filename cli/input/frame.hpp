#pragma once

#include "video/picture.hpp"

#include <convoy/net/preprocess.hpp>
#include <convoy/net/runner.hpp>

#include <map>

namespace convoy::cli {

/// What feeds one of a model's inputs: a picture, or else a tensor of the input's own shape.
struct Content {
    std::shared_ptr<const video::RawPicture> picture;
    HostTensor tensor;

    explicit operator bool() const { return picture || tensor; }
    std::int64_t bytes() const { return picture ? std::ssize(picture->samples) : tensor.desc().span_bytes(); }
};

/// A frame as it was decoded. Copies share their samples.
struct Frame {
    /// One for each of the model's inputs.
    std::vector<Content> inputs;
    /// Its place in its source, and the seconds since that began.
    std::int64_t number = 0;
    double time = 0;
    /// Of the frames that are taken.
    double frame_rate = 0;

    std::int64_t bytes() const;
};

/// Brings frames to a device, and preprocesses their pictures there. Use it with one queue.
class FrameLoader {
public:
    explicit FrameLoader(const Model& model);

    /// Into a tensor for each input. It does not wait.
    void load(const Frame& frame, Stream& queue, std::span<const Tensor> targets);
    /// For that stream's next run.
    void load(const Frame& frame, Runner& runner, std::size_t stream = 0);

private:
    void load_picture(std::size_t input, const video::RawPicture& picture, Stream& queue, const Tensor& target);

    std::vector<Preprocessor> preprocessors_;
};

/// A `FrameLoader` for each runner that it meets. The model must outlive it.
class RunnerLoaders {
public:
    explicit RunnerLoaders(const Model& model) : model_(model) {}

    void load(const Frame& frame, Runner& runner) {
        loaders_.try_emplace(&runner.queue(), model_).first->second.load(frame, runner);
    }

private:
    const Model& model_;
    std::map<const Stream*, FrameLoader> loaders_;
};

} // namespace convoy::cli

#pragma once

#include "cli/commands.hpp"
#include "cli/input/frame.hpp"
#include "video/video.hpp"

#include <convoy/net/npy.hpp>

namespace convoy::cli {

/// Unset after the last.
Content next_picture(video::Source& source);

/// What --input feeds to one of a model's inputs after the first. A single picture, or an .npy file of the input's own
/// shape, serves for every frame. Anything else gives a frame for each frame of the stream.
class NamedInput {
public:
    NamedInput(std::string source, const Shape& shape);

    Content next();
    /// Lets go of its files and programs. The next frame is then its first.
    void rewind();
    std::vector<std::string> files() const;

private:
    std::string source_;
    Shape shape_;
    std::unique_ptr<video::Source> pictures_;
    std::optional<NpyReader> tensors_;
    Content held_;
};

/// Gives each input that an .npy file feeds the sizes of one frame of that file, where the model leaves them open.
void suggest_named_shapes(const Options& options, LoadOptions& load);
/// In the model's order. Each input after the first must be named, and no other.
std::vector<NamedInput> open_named_inputs(const Model& model, const Options& options);

} // namespace convoy::cli

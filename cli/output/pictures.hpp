#pragma once

#include "cli/input/input.hpp"

/// Tensors as pictures.
namespace convoy::cli {

/// The picture itself, or a tensor with its preprocessing undone. With other than three channels, that shows the first.
video::Picture picture_of_input(const Content& input, const InputFormat& format);

/// What an image-to-image model made of a frame, without a letterbox's bars. An output with the input's channels is a
/// picture, a single channel is a matte from 0 to 1, and anything else is a map of classes, laid over the frame.
video::Picture picture_of_output(const HostTensor& output, const Content& input, const InputFormat& format);

} // namespace convoy::cli

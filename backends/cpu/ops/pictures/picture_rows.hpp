#pragma once

#include "reference/pictures/preprocess_task.hpp"

namespace convoy::cpu {

/// `gains` and `offsets` are as long as the row, so that one loop serves any number of channels.
void normalise_row(const std::uint8_t* samples, const float* gains, const float* offsets, std::int64_t count,
                   float* target);

/// Gives the rows of one picture as three adjacent samples for each pixel: red, green and blue, or blue first if the
/// output has it so.
class PictureRows {
public:
    static std::int64_t scratch_bytes(std::int64_t width) { return 3 * (2 * width + 1); }

    PictureRows(const portable::PreprocessTask& task, std::int32_t image, std::int64_t width, std::uint8_t* scratch)
        : task_(task), image_(image), width_(width), scratch_(scratch) {}

    /// The picture's own memory, or else the scratch until the next call.
    const std::uint8_t* row(std::int32_t index) const { return row(index, scratch_); }
    /// The same with `room` for the row, in place of the scratch.
    const std::uint8_t* row(std::int32_t index, std::uint8_t* room) const;

private:
    const portable::PreprocessTask& task_;
    std::int32_t image_;
    std::int64_t width_;
    std::uint8_t* scratch_;
};

} // namespace convoy::cpu

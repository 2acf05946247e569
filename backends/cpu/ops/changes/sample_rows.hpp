#pragma once

#include "reference/changes/sample_differences.hpp"

/// Compares rows of 8-bit samples with the published ones, in vectors.
namespace convoy::cpu {

/// `MarkChanges`' pass over the blocks, for `count` columns of one row of them.
void compare_sample_blocks(const portable::MarkChangesTask& task, portable::Pixel first, std::int32_t count);

/// Writes the words of a mask row for the pixels that moved by more than a threshold, which is not negative.
void mark_moved_samples(const std::uint8_t* fresh, const std::uint8_t* old, const portable::ImageSize& size,
                        float threshold, std::uint32_t* marks);

} // namespace convoy::cpu

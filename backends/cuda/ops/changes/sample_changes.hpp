#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/changes/mark_changes_task.hpp"

/// `MarkChanges` and `DetectChanges` on 8-bit samples, in rows without gaps.
namespace convoy::cuda {

/// The pass over the blocks.
void launch_sample_blocks(const Launch& launch, const MarkChangesTask& task, std::int64_t count);

/// `marks` may be null. `differing` is room for a mask.
void launch_detect_sample_changes(const Launch& launch, const ImageView& frame, const std::uint32_t* marks,
                                  const MaskedTarget& target, std::uint32_t* differing, const DeviceReach& growth);

} // namespace convoy::cuda

#pragma once

#include "cuda/sparse/work_list.hpp"
#include "reference/changes/mark_changes_task.hpp"
#include "reference/changes/threshold_formula.hpp"

namespace convoy::cuda {

/// Detecting takes two kernels, since a pixel may be published only once all its neighbours have been compared.
struct DetectParams {
    ImageView frame, published;
    MaskStacks words;           ///< Its one source is `differing`, with the growth as its reach.
    const std::uint32_t* marks; ///< May be null.
    std::uint32_t* differing;
};

void launch_detect_changes(const Launch& launch, const DetectParams& params, bool in_double);
/// Runs one pass of the task.
void launch_mark_changes(const Launch& launch, const MarkChangesTask& task, std::int64_t count);

// The same on 8-bit samples, in rows without gaps. The second is only for the pass over the blocks.
void launch_detect_sample_changes(const Launch& launch, const DetectParams& params);
void launch_sample_blocks(const Launch& launch, const MarkChangesTask& task, std::int64_t count);

struct ThresholdParams {
    static constexpr int capacity = 48; ///< What fits in a kernel's 4 KiB of parameters.

    ThresholdFormula formula;
    ThresholdLayer layers[capacity];
    std::int32_t layer_count, most_images;
};

void launch_update_thresholds(const Launch& launch, const ThresholdParams& params);

} // namespace convoy::cuda

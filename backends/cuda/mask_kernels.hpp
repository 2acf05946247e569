#pragma once

#include "cuda/pixel_target.hpp"

namespace convoy::cuda {

/// `Span`, as kernels read it.
struct alignas(8) IndexSpan {
    std::int32_t first, count;
};

/// A `Reach` on the device.
struct DeviceReach {
    const IndexSpan* rows = nullptr;
    const IndexSpan* columns = nullptr;
    std::int32_t row_step = 1, column_step = 1;
    std::int32_t input_height = 0, input_words = 0;
    /// When `stride` is 1 or 2, output column x reads `origin + x * stride + t * column_step` for t below `taps`, and
    /// 32 columns are done at once by shifts. When it is 0, only the table holds.
    std::int32_t stride = 0, origin = 0, taps = 0;
};

struct MaskSource {
    const std::uint32_t* mask;
    DeviceReach reach;
};

/// The steps from input masks to a list of dirty pixels. A thread takes a word of the output's mask.
struct DirtyListParams {
    static constexpr int threads = 1024;
    static constexpr int max_sources = 8;

    MaskSource sources[max_sources];
    std::int32_t source_count = 0;
    bool continues = false; ///< An earlier step, with other sources, has written `dirty`.
    bool is_last = true;

    std::int32_t words;
    Divisor row_words, height;
    std::int32_t width;
    const float* thresholds;
    std::int64_t* recomputed;
    std::uint32_t* output_mask;

    std::uint32_t* dirty;
    std::int32_t* block_counts;
    std::int32_t* list;
    std::int32_t* list_length;
};

/// Grows the sources into `dirty`. The last step also writes the list, in row order, and clears the output's mask.
void launch_dirty_list(const Launch& launch, const DirtyListParams& params);

struct DetectChangesParams {
    ImageView frame, published;
    ImageSize size;
    Divisor row_words, height;
    const float* thresholds;
    std::int64_t* recomputed;
    std::uint32_t* output_mask;
    std::uint32_t* differing; ///< Scratch of a mask's size.
    DeviceReach growth;
};

void launch_detect_changes(const Launch& launch, const DetectChangesParams& params, bool in_double);

} // namespace convoy::cuda

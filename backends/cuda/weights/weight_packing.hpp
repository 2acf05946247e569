#pragma once

// The one kernel that packs weights and biases. It copies matrices, and tables of their rows and columns say where each
// value comes from and where it goes. weight_map.hpp builds the tables.

#include "cuda/runtime/runtime.hpp"
#include "reference/views/strided_index.hpp"

namespace convoy::cuda {

/// A row or a column. A value's offset, in elements, is that of its row plus that of its column.
struct alignas(16) MapEntry {
    /// As a `source`: the row or column is padding.
    static constexpr std::int64_t padding = INT64_MIN;

    std::int64_t source, target;
};

struct PackedFormat {
    DType dtype = DType::float32; ///< The values are rounded to it.
    bool widens = false;          ///< They are then stored as float32.
    bool rounds_to_tf32 = false;
    /// Pads with -0 in place of +0. Against a +0 input that leaves any sum as it is, -0 included.
    bool pads_with_minus_zero = false;
    /// Applies the 128-byte swizzle of `vector_offset` to the targets.
    bool swizzles = false;

    CONVOY_PORTABLE int element_bytes() const {
        return !widens && (dtype == DType::float16 || dtype == DType::bfloat16) ? 2 : 4;
    }
};

/// One tensor's matrices, of which there is one for each group.
struct PackingJob {
    /// A block packs so many rows, and so many 32-bit words of each.
    static constexpr int block_rows = 32, block_words = 32;

    TypedData source; ///< Without data, all is padding.
    char* target;
    PackedFormat format;
    const MapEntry *rows, *columns;
    std::int32_t group_rows, group_words;
    /// From `first_block` on, a block's number counts blocks of words, then blocks of rows, then groups.
    std::int32_t first_block;
    Divisor word_blocks, row_blocks;
    std::int32_t bracket_bytes; ///< See `WeightMap`.
};

struct PackingParams {
    static constexpr int max_jobs = 6;

    PackingJob jobs[max_jobs];
    std::int32_t job_count, blocks;
};

void launch_packing(const Launch& launch, const PackingParams& params);

} // namespace convoy::cuda

#pragma once

#include "reference/attention/attention_task.hpp"

namespace convoy::cpu::simd {

/// Some queries of one head. A query is a lane, so that softmax needs nothing across lanes and every sum keeps its
/// order. The matrices whose columns are queries have `AttentionKernels::tile_queries` of them.
struct AttentionTile {
    struct Bias {
        const float* values; ///< [key][query]
        std::int64_t key_stride;
    };

    int queries;
    const float* query;  ///< [channel][query]
    const float* keys;   ///< [key][channel], with rows up to a multiple of `row_multiple`.
    const float* values; ///< [key][channel], each row rounded up to such a multiple.
    Bias biases[portable::AttentionTask::max_biases];
    float* output; ///< [channel][query], with rows up to such a multiple.
};

struct AttentionKernels {
    int tile_queries, row_multiple;
    /// Reads the task's sizes and options, and none of its tensors.
    void (*attend)(const portable::AttentionTask& task, const AttentionTile& tile);
    /// Row i of `from` becomes column i of `to`.
    void (*transpose)(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride, int rows,
                      int columns);
};

} // namespace convoy::cpu::simd

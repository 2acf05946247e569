#pragma once

#include "ops/table/case.hpp"

#include <convoy/ops/attention.hpp>

namespace convoy::cases {

struct AttentionLayer {
    Shape batch;
    std::int64_t heads, queries, keys, key_channels, value_channels;
    std::vector<Shape> biases; ///< A fifth of their values are minus infinity.
    AttentionOptions options;
    std::int64_t key_heads = heads;
    Shape key_batch = batch;
};

Case attention_case(const AttentionLayer& layer);

} // namespace convoy::cases

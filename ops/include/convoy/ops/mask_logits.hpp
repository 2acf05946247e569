#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

/// Weighted sums of a segmenter's prototypes, in square tiles, so that only the cells around each object are computed.
/// It has no sparse form.
///
/// The inputs are the prototypes, [N, C, H, W], and float32 [tiles, 3 + C]: each tile's image, first row and first
/// column, and then its weights. Each index is brought into its range, so a tile that passes an edge repeats it. The
/// output is [tiles, 8, 8], in float32 unless the prototypes are float64.
///
/// Exact order: the rounded products are added from +0 in the order of the channels.
class MaskLogits final : public Op {
public:
    static constexpr const char* op_name = "mask_logits";
    static constexpr std::int64_t tile_side = 8;
    static constexpr std::int64_t first_weight = 3;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
};

} // namespace convoy

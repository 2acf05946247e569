#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

struct AttentionOptions {
    /// Multiplies the products of queries and keys. Unset, it is `1 / sqrt(D)`.
    std::optional<float> scale;
    /// A query whose scores are all minus infinity gives zeros, and not NaN.
    bool zeroes_masked_rows = false;
};

/// `softmax(Q K^T * scale + biases) V` for each head. The scores are never stored. It has no sparse form.
///
/// | Tensor | Shape |
/// |---|---|
/// | query | [N, Tq, H, D] |
/// | key | [N, Tk, Hk, D] |
/// | value | [N, Tk, Hv, Dv] |
/// | up to two biases | They broadcast to [N, H, Tq, Tk], and may have any floating type. A mask holds minus infinity |
/// | output | [N, Tq, H, Dv] |
///
/// N is one axis or two, such as images and their windows, and the inputs broadcast along it. Hk and Hv divide H, and
/// neighbouring query heads share a key or value head. Any strides work; adjacent channels are the fastest.
///
/// Exact order: a score is its products, fused into a sum from +0, times the scale, plus each bias in turn. The keys
/// are taken in blocks of `key_block`. With m the highest score so far, this block's included, and w(x) = exp(x - m),
/// the sums so far are multiplied by w of the m before. Then each key adds its w to the total, and fuses w times its
/// value into the output's sums. Last, these are divided by the total. Where x - m is below `least_exponent`, w is 0.
class Attention final : public OpWith<AttentionOptions> {
public:
    static constexpr const char* op_name = "attention";
    static constexpr std::size_t first_bias = 3, max_biases = 2;
    static constexpr int key_block = 64;
    /// Smaller weights add nothing that float64 could hold, and subnormal ones would slow a processor down.
    static constexpr float least_exponent = -64;
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    std::int64_t flops(Descs inputs) const override;
    bool takes_any_type(std::size_t input) const override { return input >= first_bias; }
    bool batches(Descs inputs, const std::vector<bool>& is_shared) const override;
};

} // namespace convoy

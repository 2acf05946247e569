#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

enum class ReduceKind : std::uint8_t {
    sum,
    mean,
    root_mean_square, ///< `sqrt(mean(x * x) + epsilon)`. The squares are never rounded to a 16-bit type.
    product,
    minimum, ///< NaN wins, here and in `maximum`.
    maximum,
};

struct ReduceOptions {
    ReduceKind kind = ReduceKind::sum;
    /// In rising order. They keep their place in the output, with a size of 1.
    std::vector<std::size_t> axes;
    float epsilon = 0;
};

/// Combines the values along some axes of a tensor of any rank. It has no sparse form.
///
/// Exact order: the values, in row-major order, are cut into blocks of `block`. Each block is combined from left to
/// right, starting from the kind's neutral value, and the blocks' results are treated likewise until one is left.
class Reduce final : public OpWith<ReduceOptions> {
public:
    static constexpr const char* op_name = "reduce";
    static constexpr std::int64_t block = 256;
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    std::int64_t flops(Descs inputs) const override { return inputs[0].elements(); }
    OpTraits traits() const override { return {.reduces = true}; }
    bool batches(Descs /*inputs*/, const std::vector<bool>& /*is_shared*/) const override {
        return options().axes.empty() || options().axes[0] > 0;
    }
};

} // namespace convoy

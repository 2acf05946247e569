#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

enum class PoolKind : std::uint8_t {
    max,                  ///< Padding never wins, and NaN always does. A window of padding alone gives -infinity.
    average,              ///< Over the cells inside the image. A window of padding alone gives zero.
    average_with_padding, ///< Padding counts as zeros.
};

struct Pool2dOptions {
    PoolKind kind = PoolKind::max;
    Size2d kernel_size = 2;
    Size2d stride = 2;
    Padding2d padding = 0;
    Size2d dilation = 1;
    /// Rounds the output size up, keeping a last window that starts inside the image.
    bool ceil_mode = false;
};

/// Pooling of one image.
///
/// Exact order: the maximum is the first of equal cells, row by row. The average adds each window row from +0, left to
/// right, adds those sums from +0, top to bottom, and divides once.
class Pool2d final : public OpWith<Pool2dOptions> {
public:
    static constexpr const char* op_name = "pool2d";
    using OpWith::OpWith;

    Window window(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
    OpTraits traits() const override { return {.reduces = true}; }
};

} // namespace convoy

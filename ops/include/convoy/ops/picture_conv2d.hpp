#pragma once

#include <convoy/ops/conv2d.hpp>

#include <array>

namespace convoy::detail {

struct PictureConv2dOptions {
    /// In one group, and with no residual.
    Conv2dOptions conv;
    /// Channel c stands for `sample * gains[c] + offsets[c]`.
    std::array<float, 3> gains = {1, 1, 1};
    std::array<float, 3> offsets = {0, 0, 0};
};

/// A network's first convolution, which reads 8-bit samples and normalises them as it loads.
///
/// The inputs are a uint8 picture [N, C, H, W] of one or three channels, the weight, and optionally the bias. The
/// output is float32, float16 or bfloat16. Padding is zero once normalised.
///
/// Exact order: each sample is normalised as by `Preprocess` and rounded to the output's type, and `Conv2d` follows.
/// Fast mode may fold the gains and the offsets into the weight, and round that.
class PictureConv2d final : public OpWith<PictureConv2dOptions> {
public:
    static constexpr const char* op_name = "picture_conv2d";
    using OpWith::OpWith;

    /// The convolution of the normalised picture, and its inputs.
    Conv2d conv(Descs inputs) const { return Conv2d(options().conv, {.bias = inputs.size() == 3}); }
    static std::vector<TensorDesc> normalised(Descs inputs, DType dtype = DType::float32);

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool converts() const override { return true; }
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
};

} // namespace convoy::detail

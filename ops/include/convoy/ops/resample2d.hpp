#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/window.hpp>

namespace convoy {

/// How one axis of the output is made from the input's: `taps` weighted indices for each output index.
struct AxisSampling {
    /// As an index: the op's fill value instead of the input.
    static constexpr std::int32_t outside = -1;

    std::int32_t taps = 1;
    std::vector<std::int32_t> indices; ///< [output][tap]
    std::vector<float> weights;        ///< [output][tap]; may be left empty for a single tap of weight 1

    std::int64_t size() const { return static_cast<std::int64_t>(indices.size()) / taps; }

    /// Each of `size` indices `factor` times over.
    static AxisSampling repeat(std::int64_t size, std::int64_t factor);
    /// The indices `first + i * step`, for i below `count`. Those off an axis of `size` are `outside`.
    static AxisSampling range(std::int64_t size, std::int64_t first, std::int64_t count, std::int64_t step = 1);
};

struct Resample2dOptions {
    AxisSampling rows;
    AxisSampling columns;
    float fill = 0;
};

/// Builds an image from chosen rows and columns of another: upsampling, resizing, padding, cropping and flipping.
///
/// With no weights on either axis it copies bits. Otherwise, the exact order is: each row's taps by fused multiply-add
/// from +0, and those sums likewise.
class Resample2d final : public OpWith<Resample2dOptions> {
public:
    static constexpr const char* op_name = "resample2d";
    using OpWith::OpWith;

    /// Nearest-neighbour upsampling of an [N, C, H, W] by whole factors.
    static Resample2d upsample(const Shape& image, Size2d factor);

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    OpTraits traits() const override { return {.moves_data = true}; }
};

} // namespace convoy

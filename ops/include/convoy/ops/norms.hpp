#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>

/// Both norms take an image, a gain [C] and a bias [C]. The gain and the bias may have any floating type.
///
/// Both give `activation(fma((x - mean) * scale, gain, bias))`, where `scale` is `1 / sqrt(variance + epsilon)`. The
/// variance is summed from the differences to the mean, in float32 or float64, so a large mean does not cancel it.
namespace convoy {

struct LayerNormOptions {
    float epsilon = 1e-5F;
    /// Without it the mean counts as zero, which is RMS norm.
    bool subtracts_mean = true;
    Activation activation;
};

/// Normalises each pixel over its channels.
///
/// Exact order: channel c joins partial sum `c % partial_sums`, from +0, and a square joins by fused multiply-add. Then
/// the upper half of the partial sums is added to the lower half until one is left.
class LayerNorm final : public OpWith<LayerNormOptions> {
public:
    static constexpr const char* op_name = "layer_norm";
    static constexpr int partial_sums = 16;
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override { return 8 * inputs[0].elements(); }
    bool takes_any_type(std::size_t input) const override { return input > 0; }
};

struct GroupNormOptions {
    /// With as many as there are channels, it is instance norm.
    std::int64_t groups = 1;
    float epsilon = 1e-5F;
    Activation activation;
};

/// Normalises each image over all its pixels and each group of adjacent channels. It has no sparse form.
///
/// Exact order: each channel's pixels, in row order, are cut into blocks of `block`, and each block's mean and squares
/// are summed from left to right. A channel's blocks are then merged in order, and last a group's channels.
class GroupNorm final : public OpWith<GroupNormOptions> {
public:
    static constexpr const char* op_name = "group_norm";
    static constexpr std::int64_t block = 256;
    using OpWith::OpWith;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    std::int64_t flops(Descs inputs) const override { return 8 * inputs[0].elements(); }
    bool takes_any_type(std::size_t input) const override { return input > 0; }
    bool batches(Descs /*inputs*/, const std::vector<bool>& is_shared) const override {
        return !is_shared[0] && is_shared[1] && is_shared[2];
    }
};

} // namespace convoy

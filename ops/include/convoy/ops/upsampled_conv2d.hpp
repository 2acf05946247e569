#pragma once

#include <convoy/ops/conv2d.hpp>

namespace convoy {

/// A convolution that reads each of its images as if `Resample2d::upsample` had enlarged it by whole factors first.
///
/// The inputs are the convolution's, with the images at their own sizes. Once upsampled, those must all be equal. The
/// exact order is the convolution's.
class UpsampledConv2d final : public Op {
public:
    static constexpr const char* op_name = "upsampled_conv2d";

    /// There is a factor for each image, which is 1 for an image that is read as it is.
    UpsampledConv2d(Conv2d convolution, std::vector<Size2d> factors)
        : convolution_(std::move(convolution)), factors_(std::move(factors)) {}

    const Conv2d& convolution() const { return convolution_; }
    const std::vector<Size2d>& factors() const { return factors_; }
    /// The inputs as the convolution sees them.
    std::vector<TensorDesc> upsampled(Descs inputs) const;

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& options) const override;
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    /// Along an upsampled axis, a dilated window also reaches the pixels between its taps.
    std::optional<Reach> reach(Descs inputs, std::size_t input) const override;
    std::int64_t flops(Descs inputs) const override;
    bool takes_any_type(std::size_t input) const override { return convolution_.takes_any_type(input); }

private:
    Conv2d convolution_;
    std::vector<Size2d> factors_;
};

} // namespace convoy

#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

/// Sets thresholds on the device: for each image, its share of the image's root mean square.
/// The inputs are the images and a float32 [N] of shares; the output is a float32 [N].
///
/// The mean is over the finite values among `samples` that are spread over the image, and the result is zero when there
/// are none. Sample i is element `i * sample_step % (H * W * C)` in NHWC order. Exact order: sample i is squared and
/// added in float64 to partial sum `i % partial_sums`, and those are added in turn.
class RmsThreshold final : public Op {
public:
    static constexpr const char* op_name = "rms_threshold";
    static constexpr std::int64_t samples = 8192;
    static constexpr std::int64_t partial_sums = 256;

    /// Close to the golden section of the element count and coprime to it, so that the samples favour no channel or
    /// row.
    static std::int64_t sample_step(const Shape& image);

    std::string_view name() const override { return op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
};

} // namespace convoy

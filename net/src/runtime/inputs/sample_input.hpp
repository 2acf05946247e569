#pragma once

#include "runtime/execution/pass.hpp"
#include "vision/placement.hpp"

namespace convoy::net {

/// A call that makes floats of uint8 [N, C, H, W] in any layout; or copies it, if the target is uint8.
Call sample_conversion(const Tensor& samples, const Tensor& target, const Normalisation& normalisation = {});

/// A runner's first input as 8-bit samples, beside the floats that its schedules have.
///
/// While it is in use, the input's test compares and publishes samples, and the convolution that reads the input
/// normalises them itself. Where something else reads the input, one more call makes the floats.
class SampleInput {
public:
    static bool suits(const Blueprint& blueprint);

    SampleInput(const Blueprint& blueprint, std::int64_t streams);
    /// The same memory, for only so many streams.
    SampleInput first(std::int64_t streams) const;

    const Normalisation& normalisation() const { return normalisation_; }
    /// What the caller writes, and what the input's test published.
    Tensor frame(std::int64_t stream) const { return part_of(frames_, stream); }
    Tensor published(std::int64_t stream) const { return part_of(published_, stream); }

    /// Has a step's call read samples, if it is the input's test or the convolution.
    void adapt(Call& call, const Step& step, std::int64_t stream, std::int64_t radius) const;
    /// The call that makes the first layer's floats, if any step reads them. It follows the input's test.
    std::optional<Call> conversion(const Pass& pass, std::int64_t stream) const;

private:
    Tensor part_of(const Tensor& all, std::int64_t stream) const;
    std::shared_ptr<const Plan> convolution(const Step& step, const TensorDesc& samples,
                                            const TensorDesc& output) const;
    bool has_quick_kernel(const Step& step) const;

    const Blueprint& blueprint_;
    Normalisation normalisation_;
    Tensor frames_, published_;
    std::optional<std::size_t> convolution_layer_;
    Tensor no_thresholds_, unread_marks_; ///< For a sparse conversion.
    /// By the step, the number of images and the radius.
    mutable std::map<std::tuple<const Step*, std::int64_t, std::int64_t>, std::shared_ptr<const Plan>> plans_;
};

} // namespace convoy::net

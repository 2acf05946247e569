#pragma once

#include "ops/table/case.hpp"

/// The oracle of the deformable ops and of every convolution's gradients. A plain convolution is the case in which
/// each tap reads one pixel.
///
/// Where there is a weight, the bounds let a kernel round each sample, and each sample's gradient, to the operands'
/// format. Aggregation gets no such allowance.
namespace convoy::cases {

struct Sampling {
    enum class Kind { plain, deformable, aggregated, packed };

    Kind kind;
    Sliding rows, columns;
    std::int64_t offset_groups = 1;
    double scale = 1;
    bool remove_center = false;
    Activation activation;

    std::int64_t taps() const { return rows.taps * columns.taps - (remove_center ? 1 : 0); }
};

/// Those that an op lacks are null. A packed tensor is both the offset and the mask.
struct SampledInputs {
    const Array* image = nullptr;
    const Array* offset = nullptr;
    const Array* mask = nullptr;
    const Array* weight = nullptr;
    const Array* bias = nullptr;
};

/// A packed tensor's gradient is `offset`.
struct SampledGradients {
    Expected image, offset, mask, weight, bias;
};

SampledPixels sampled_pixels(const Sampling& sampling, const SampledInputs& inputs);
Expected sampled_forward(const Sampling& sampling, const SampledInputs& inputs, bool whole);
/// `output` is the forward's, and is read only with an activation.
SampledGradients sampled_backward(const Sampling& sampling, const SampledInputs& inputs, Array gradient,
                                  const Array& output, bool whole);

} // namespace convoy::cases

#pragma once

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

/// Checks an image of 8-bit samples, and gives one of floats with its shape.
inline TensorDesc floats_for_samples(std::string_view op, const TensorDesc& samples) {
    require(samples.dtype == DType::uint8 && samples.rank() == 4 && (samples.shape[1] == 1 || samples.shape[1] == 3),
            op, ": samples are uint8 [N, C, H, W] with one or three channels, not ", samples);
    TensorDesc floats = TensorDesc::channels_last(DType::float32, samples.shape);
    require_image(op, floats);
    return floats;
}

} // namespace convoy

#pragma once

#include <convoy/core/tensor_desc.hpp>

namespace convoy::portable {

/// Whether each row holds its pixels' channels side by side, without gaps.
inline bool has_packed_rows(const TensorDesc& image) {
    return (image.shape[1] == 1 || image.strides[1] == 1) &&
           (image.shape[3] == 1 || image.strides[3] == image.shape[1]);
}

/// Why the kernels that compare frames cannot take these two, if they hold 8-bit samples; or null.
inline const char* samples_refusal(const TensorDesc& frame, const TensorDesc& published) {
    const bool suits = frame.dtype != DType::uint8 || (has_packed_rows(frame) && has_packed_rows(published));
    return suits ? nullptr : "a row's samples are not adjacent";
}

} // namespace convoy::portable

#pragma once

#include "cuda/cuda_device.hpp"

namespace convoy::cuda {

/// Channels-last, with each pixel a multiple of 16 bytes from the last.
bool has_aligned_pixels(const TensorDesc& image);

/// Copies between layouts and types, computing in float32.
void copy_image(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size);

/// A view of `has_aligned_pixels` memory that starts at `data`.
ImageView aligned_view(void* data, DType dtype, const ImageSize& size);

/// The part of a plan that gives a kernel an input with aligned pixels: the input itself, or a copy in the scratch.
/// The first pixel of an input that is used as it is may still be misaligned, which its view's `aligned` shows.
class AlignedImage {
public:
    AlignedImage(CudaPlan& plan, const TensorDesc& image);
    ImageView get(const Launch& launch, const Tensor& image, const Arguments& arguments) const;
    /// In elements.
    std::int64_t pixel_stride() const { return pixel_stride_; }

private:
    std::optional<std::int64_t> copy_;
    std::int64_t pixel_stride_;
};

} // namespace convoy::cuda

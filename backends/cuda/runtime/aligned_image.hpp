#pragma once

#include "cuda/runtime/planner.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// Declines an image that is too large for kernels that number its pixels.
void need_countable_pixels(const TensorDesc& image);

/// Channels-last, with each pixel a multiple of 16 bytes from the last.
bool has_aligned_pixels(const TensorDesc& image);

/// Channels-last, so that a pixel's number gives its address.
bool has_numbered_pixels(const TensorDesc& image);

/// A view of such an image whose `column_stride` lies between any two pixels, even when it is one column wide.
ImageView numbered_view(const Tensor& image);
PixelRows rows_of(const Tensor& image);

/// Copies between layouts and types, computing in float32.
void copy_image(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size);

/// An image that `has_aligned_pixels`, in the two forms that kernels take.
struct AlignedPixels {
    ImageView view;
    PixelRows rows;
};

/// Such an image, packed as tightly as it can be, at an aligned address.
AlignedPixels aligned_pixels(void* data, DType dtype, const ImageSize& size);
std::int64_t aligned_bytes(DType dtype, const ImageSize& size);

/// All of such an image's memory, so that a `PaddedCopy` also fills the gaps between its pixels.
PixelTarget padded_target(const AlignedPixels& image, ImageSize size);

/// The part of a plan that gives a kernel an input with aligned pixels: the input itself, or a copy in the scratch.
class AlignedImage {
public:
    /// A plan sees strides and no addresses. To promise an aligned address too, it always sets scratch aside.
    enum class Address { any, aligned };

    AlignedImage(Planner& plan, std::size_t input, Address address = Address::any);
    AlignedPixels get(const Run& run) const;
    /// The memory for the copy.
    AlignedPixels copy(const Run& run) const { return aligned_pixels(run.at(copy_.value()), dtype_, size_); }

private:
    std::size_t input_;
    DType dtype_;
    ImageSize size_;
    bool fits_;
    std::optional<Scratch<>> copy_;
};

} // namespace convoy::cuda

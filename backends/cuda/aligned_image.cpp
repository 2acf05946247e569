#include "cuda/aligned_image.hpp"

#include "common/elementwise_formulas.hpp"
#include "cuda/general_plans.hpp"

#include <convoy/ops/window.hpp>

namespace convoy::cuda {
namespace {

constexpr std::int64_t vector_bytes = 16;

std::int64_t aligned_stride(DType dtype, std::int64_t channels) {
    return round_up(channels, vector_bytes / size_of(dtype));
}

} // namespace

bool has_aligned_pixels(const TensorDesc& image) {
    return image.is_channels_last() && image.pixel_stride() * size_of(image.dtype) % vector_bytes == 0 &&
           image.pixel_stride() <= max_extent * 4;
}

void copy_image(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size) {
    launch_pixels<float>(launch, ElementwiseFormula{.a = from}, dense_target(to, size),
                         from.channel_stride > 1 || to.channel_stride > 1);
}

ImageView aligned_view(void* data, DType dtype, const ImageSize& size) {
    const std::int64_t stride = aligned_stride(dtype, size.channels);
    return {data, stride * size.width * size.height, 1, stride * size.width, stride, dtype, true};
}

AlignedImage::AlignedImage(CudaPlan& plan, const TensorDesc& image) : pixel_stride_(image.pixel_stride()) {
    if (!has_aligned_pixels(image)) {
        pixel_stride_ = aligned_stride(image.dtype, image.shape[1]);
        copy_ = plan.reserve_scratch(size_of_image(image.shape).pixels() * pixel_stride_ * size_of(image.dtype));
    }
}

ImageView AlignedImage::get(const Launch& launch, const Tensor& image, const Arguments& arguments) const {
    if (!copy_) {
        return view_of(image);
    }
    const ImageSize size = size_of_image(image.shape());
    const ImageView copy = aligned_view(scratch_at<void>(arguments, *copy_), image.dtype(), size);
    copy_image(launch, view_of(image), copy, size);
    return copy;
}

} // namespace convoy::cuda

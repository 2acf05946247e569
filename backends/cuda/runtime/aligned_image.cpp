#include "cuda/runtime/aligned_image.hpp"

#include "cuda/general/general_kernels.hpp"
#include "cuda/runtime/layout_kernels.hpp"

namespace convoy::cuda {
namespace {

std::int64_t pixel_bytes(DType dtype, const ImageSize& size) {
    return round_up<std::int64_t>(size.channels * size_of(dtype), vector_bytes);
}

} // namespace

void need_countable_pixels(const TensorDesc& image) {
    need(size_of_image(image.shape).pixels() <= max_pixels, "at most ", max_pixels, " pixels, not ", image);
}

bool has_numbered_pixels(const TensorDesc& image) {
    return image.is_channels_last() && image.pixel_stride() <= max_extent * 4;
}

bool has_aligned_pixels(const TensorDesc& image) {
    return has_numbered_pixels(image) && image.pixel_stride() * size_of(image.dtype) % vector_bytes == 0;
}

ImageView numbered_view(const Tensor& image) {
    ImageView view = view_of(image);
    view.column_stride = image.desc().pixel_stride();
    return view;
}

PixelRows rows_of(const Tensor& image) {
    return {image.data<const char>(), static_cast<std::int32_t>(image.desc().pixel_stride() * size_of(image.dtype()))};
}

void copy_image(const Launch& launch, const ImageView& from, const ImageView& to, const ImageSize& size) {
    if (!launch_unpacking(launch, from, to, size)) {
        launch_pixels<float>(launch, PaddedCopy{from, size.channels}, dense_target(to, size),
                             from.channel_stride > 1 || to.channel_stride > 1);
    }
}

AlignedPixels aligned_pixels(void* data, DType dtype, const ImageSize& size) {
    const std::int64_t stride = pixel_bytes(dtype, size) / size_of(dtype);
    return {{data, stride * size.width * size.height, 1, stride * size.width, stride, dtype, true},
            {static_cast<const char*>(data), static_cast<std::int32_t>(pixel_bytes(dtype, size))}};
}

std::int64_t aligned_bytes(DType dtype, const ImageSize& size) { return size.pixels() * pixel_bytes(dtype, size); }

PixelTarget padded_target(const AlignedPixels& image, ImageSize size) {
    size.channels = static_cast<std::int32_t>(image.view.column_stride);
    return dense_target(image.view, size);
}

AlignedImage::AlignedImage(Planner& plan, std::size_t input, Address address)
    : input_(input), dtype_(plan.problem.inputs[input].dtype), size_(size_of_image(plan.problem.inputs[input].shape)),
      fits_(has_aligned_pixels(plan.problem.inputs[input])) {
    if (!fits_ || address == Address::aligned) {
        copy_ = plan.reserve(aligned_bytes(dtype_, size_));
    }
}

AlignedPixels AlignedImage::get(const Run& run) const {
    const ImageView view = view_of(run.inputs[input_]);
    if (!copy_ || (fits_ && view.aligned)) {
        return {view, rows_of(run.inputs[input_])};
    }
    const AlignedPixels result = copy(run);
    if (!launch_planes_to_pixels(run, view, result.view, size_)) {
        launch_pixels<float>(run, PaddedCopy{view, size_.channels}, padded_target(result, size_),
                             view.channel_stride > 1);
    }
    return result;
}

} // namespace convoy::cuda

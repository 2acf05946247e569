#include <convoy/core/changes.hpp>

#include <convoy/core/error.hpp>

namespace convoy {

TensorDesc mask_desc(const Shape& image) {
    require(image.size() == 4, "only an [N, C, H, W] image has a change mask, not ", to_string(image));
    return TensorDesc::contiguous(DType::uint32, {image[0], image[2], (image[3] + 31) / 32});
}

} // namespace convoy

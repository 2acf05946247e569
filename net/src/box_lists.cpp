#include "box_lists.hpp"

#include <convoy/core/error.hpp>

#include <cmath>

namespace convoy::net {
namespace {

std::int64_t cells_along(std::int64_t pixels, std::int64_t stride) { return (pixels + stride - 1) / stride; }

std::int64_t cells_in(const InputFormat& format, std::int64_t stride) {
    return cells_along(format.width, stride) * cells_along(format.height, stride);
}

} // namespace

Shape pyramid_strides(const InputFormat& format, std::int64_t cells) {
    for (const Shape& strides : {Shape{8, 16, 32}, Shape{8, 16, 32, 64}, Shape{4, 8, 16, 32}, Shape{16, 32}}) {
        std::int64_t count = 0;
        for (const std::int64_t stride : strides) {
            count += cells_in(format, stride);
        }
        if (count == cells) {
            return strides;
        }
    }
    return {};
}

BoxList::BoxList(const Head& head, const InputFormat& format, const HostTensor& output, std::int64_t image)
    : format_(format), first_class_(head.kind == HeadKind::yolov8 ? 4 : 5) {
    const Shape& shape = output.shape();
    const std::size_t field_axis = head.kind == HeadKind::yolov8 ? 1 : 2;
    require(shape.size() == 3 && head.classes > 0 && shape[field_axis] >= first_class_ + head.classes && image >= 0 &&
                image < shape[0],
            "the output ", output.desc(), " has no image ", image, " with boxes of ", head.classes, " classes");
    values_ = output.floats().data() + image * shape[1] * shape[2];
    size_ = shape[3 - field_axis];
    (field_axis == 1 ? field_step_ : entry_step_) = shape[2];
    if (head.kind == HeadKind::yolox) {
        strides_ = pyramid_strides(format, size_);
        require(!strides_.empty(), size_, " boxes are no pyramid of grids over ", format.width, 'x', format.height);
    }
}

Box BoxList::box(std::int64_t entry) const {
    float x = field(entry, 0), y = field(entry, 1), width = field(entry, 2), height = field(entry, 3);
    std::int64_t cell = entry;
    for (const std::int64_t stride : strides_) {
        if (cell < cells_in(format_, stride)) {
            const std::int64_t columns = cells_along(format_.width, stride), row = cell / columns;
            const auto pixels = static_cast<float>(stride);
            x = (x + static_cast<float>(cell % columns)) * pixels;
            y = (y + static_cast<float>(row)) * pixels;
            width = std::exp(width) * pixels;
            height = std::exp(height) * pixels;
            break;
        }
        cell -= cells_in(format_, stride);
    }
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

} // namespace convoy::net

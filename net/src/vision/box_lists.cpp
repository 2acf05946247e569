#include "vision/box_lists.hpp"

#include <convoy/ops/decode_boxes.hpp>

namespace convoy::net {

Shape pyramid_strides(const InputFormat& format, std::int64_t cells) {
    for (const Shape& strides : {Shape{8, 16, 32}, Shape{8, 16, 32, 64}, Shape{4, 8, 16, 32}, Shape{16, 32}}) {
        if (detail::pyramid_cells(format.width, format.height, strides) == cells) {
            return strides;
        }
    }
    return {};
}

} // namespace convoy::net
